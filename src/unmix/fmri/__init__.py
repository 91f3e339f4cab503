"""Spatial ICA of fMRI, for one run or a group. It needs the ``fmri`` extra.

Voxels are the samples and volumes the channels, so a source is a map, and its pattern a time course.
"""

from ._denoising import regress_out
from ._dual_regression import Components
from ._group import GroupICA

__all__ = ["Components", "GroupICA", "regress_out"]
