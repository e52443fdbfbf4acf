"""Reading and writing images, masks, annotations and model files."""
