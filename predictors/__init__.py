"""Models for haemodialysis data, free of Django so that a notebook can use them. See docs/notebook.md.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that a command which needs
only the schema does not wait for the rest.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
