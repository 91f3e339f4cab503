"""Blind source separation: accurate, fast, and honest about what can be trusted.

Data is always ``(n_samples, n_channels)``. Names load on first use; ``__init__.pyi`` lists them.
"""

import lazy_loader

__version__ = "0.2.0"

# What --method and the model file may name, known without importing any.
_ESTIMATORS = (  # noqa: SIM905
    "ICA AMUSE DensityDifferenceICA FastICA FOBI Infomax IVA JADE JointDiagonalizationBSS KernelICA NoisyICA "
    "NonstationaryBSS OvercompleteICA PostNonlinearICA ProjectionPursuit PUT SimplexUnmixing "
    "SOBI SUT TimeContrastiveICA"
).split()
_STORED = [*_ESTIMATORS, "GroupICA", "NoisyNonlinearICA", "OnlineICA"]  # which --method cannot offer

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
