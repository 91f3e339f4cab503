import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture(scope="session")
def make():
    """The benchmarks' mixtures and scores."""
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "model_data.py"))


@pytest.fixture(scope="session")
def differences():
    """Central finite differences of a function at x."""

    def gradient(function, x, step):
        return np.array([function(x + d) - function(x - d) for d in step * np.eye(len(x))]) / (2 * step)

    return gradient
