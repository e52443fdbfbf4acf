"""`python -m coseg`."""

from coseg.cli import main

main()
