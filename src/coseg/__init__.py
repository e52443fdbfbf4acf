"""Find and segment the objects that a directory of images has in common."""

import lazy_loader

from coseg.core.version import __version__ as __version__

# __init__.pyi lists the public names. Each is imported on first use, so `import coseg` loads nothing heavy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
