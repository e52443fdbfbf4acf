"""The `multisearch` method: any number of common objects per image, selected among region proposals."""

from coseg.discovery.multisearch.method import MultiSearch

__all__ = ["MultiSearch"]
