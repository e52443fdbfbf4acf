"""Optimization and clustering on arrays, independent of images and networks."""
