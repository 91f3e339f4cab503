"""The estimators: thin scikit-learn classes over the solvers. ``__init__.pyi`` is their one register."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
