"""Superpixels, region proposals, and the suppression and selection of masks."""
