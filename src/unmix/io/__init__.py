"""Files: a ``Recording`` comes in; sources, or the same recording cleaned, go out.

``read`` and ``Recording`` are for everyone. ``__init__.pyi`` also lists what the jobs are built from.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
