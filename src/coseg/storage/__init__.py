"""The output directory: the database, the mask files and the cache."""
