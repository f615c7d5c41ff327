"""The command `ctcfast`."""
