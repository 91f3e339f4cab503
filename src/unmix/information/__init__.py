"""Measures of shape and information, for samples and for SciPy distributions.

A measure takes a frozen continuous distribution or a 1-D sample and returns a number; for an
``(n_samples, n_columns)`` array it returns one per column. Logarithms are natural. The framework is
that of Radojicic, Nordhausen and Oja (2020), *Notion of information and independent component
analysis*, Applications of Mathematics 65.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
