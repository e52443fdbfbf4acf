"""The `miml` method: several classes, by an ensemble of multi-instance multi-label learners."""

from coseg.discovery.miml.method import Miml

__all__ = ["Miml"]
