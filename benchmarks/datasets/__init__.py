"""Readers of the public datasets, and generators of synthetic ones."""
