"""Metrics of predicted masks against ground truth."""
