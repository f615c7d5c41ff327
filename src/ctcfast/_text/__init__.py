"""Between text and labels."""
