"""Measures of the density difference. They start at ``measures``, and work on a ``setting``.

Their three integrals come from ``exact``, ``binned``, ``wide`` or ``sampled``, and their functions and fits
from ``averages``.
"""
