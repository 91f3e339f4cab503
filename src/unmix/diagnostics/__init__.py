"""What can be trusted in a fitted model."""

from ._diagnose import diagnose
from ._intervals import ConfidenceIntervals, Interval, confidence_intervals
from ._result import SAMPLES_PER_WEIGHT, Diagnosis

__all__ = [
    "SAMPLES_PER_WEIGHT",
    "ConfidenceIntervals",
    "Diagnosis",
    "Interval",
    "confidence_intervals",
    "diagnose",
]
