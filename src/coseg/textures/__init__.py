"""Texture segmentation from one sample per class."""
