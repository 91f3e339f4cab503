"""What is particular to EEG and MEG: preparation, detectors of artefacts, and their subtraction.

A cleaning is learned from a bounded sample and then applied chunk by chunk. In the order of its steps:

- ``prepare`` (``_repair``) takes the sample, leaves out bad channels, and repairs line noise and faults.
- A model is fitted on that, high-passed.
- ``assess`` (``_assessment``) scores each component for each class of artefact.
- ``plan_cleaning`` (``_plan``) chooses, learns a ``Cleaner``, and checks what it does to the sample.
- ``Cleaner.change`` (``_cleaner``) gives what to subtract from a recording of any length.
"""

from ._assessment import Assessment, assess, choose_artefacts, label_components
from ._check import Check
from ._cleaner import Cleaner
from ._dipoles import LEAST_SENSORS, residual_variances, residual_variances_among
from ._labels import ARTIFACTS, Label
from ._plan import Plan, plan_cleaning
from ._preparation import default_highpass, highpassed, shortened, stored_rank
from ._repair import NOT_IN_MODEL, Prepared, bad_channels_of, prepare

__all__ = [
    "ARTIFACTS",
    "LEAST_SENSORS",
    "NOT_IN_MODEL",
    "Assessment",
    "Check",
    "Cleaner",
    "Label",
    "Plan",
    "Prepared",
    "assess",
    "bad_channels_of",
    "choose_artefacts",
    "default_highpass",
    "highpassed",
    "label_components",
    "plan_cleaning",
    "prepare",
    "residual_variances",
    "residual_variances_among",
    "shortened",
    "stored_rank",
]
