"""The GPU back end. It has no public names: pass CuPy arrays to the functions of `ctcfast`."""
