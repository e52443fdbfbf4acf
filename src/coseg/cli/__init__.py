"""The `coseg` command. Its modules import nothing heavy until a command runs."""

from coseg.cli.app import main

__all__ = ["main"]
