"""Measures and tests of independence, from the difference between a joint density and its marginals' product.

The tests start at ``_tests``, and work on ranks: ``_ranks``, ``_features``, ``_pairs``, ``_interactions``,
``_serial`` and ``_null``. The measures start at ``_measures``, and work on a ``_setting``. Their three
integrals come from ``_exact``, ``_binned`` or ``_wide``, and their functions and fits from ``_averages``.

Names load on first use; ``__init__.pyi`` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
