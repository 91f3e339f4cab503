"""What is particular to EEG and MEG: preparation, detectors of artefacts, and the policy of removal."""

from ._detectors import Label, choose_artefacts, label_components
from ._preparation import default_highpass, highpassed, stored_rank

__all__ = [
    "Label",
    "choose_artefacts",
    "default_highpass",
    "highpassed",
    "label_components",
    "stored_rank",
]
