"""Finding the objects that a group of photos has in common."""
