"""Turning coarse scores into full-resolution masks, instances and mattes."""
