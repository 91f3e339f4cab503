"""What can be trusted in a fitted model."""

from ._diagnose import diagnose
from ._result import SAMPLES_PER_WEIGHT, Diagnosis

__all__ = ["SAMPLES_PER_WEIGHT", "Diagnosis", "diagnose"]
