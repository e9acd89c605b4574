"""Finding image files, and whose eye each shows."""
