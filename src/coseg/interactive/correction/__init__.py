"""Correction of the instances of an image that is already segmented."""
