"""Evaluate language models with the fewest calls, and say how sure the answer is.

The public names are listed in ``__init__.pyi``. Each is imported when it is first used.
"""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
