"""Running a method on groups of images, and applying corrections to a project."""
