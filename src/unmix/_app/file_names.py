"""The names of the files that go with an output."""

from pathlib import Path

MODEL, REPORT = "model.npz", "report.html"


def bare_name(path: Path) -> str:
    """The name of a file without its extension, and without a ``.gz`` after that."""
    return Path(path.name.removesuffix(".gz")).stem


def report_path(path: Path) -> Path:
    """``clean.report.html`` for ``clean.edf``."""
    return path.with_name(f"{bare_name(path)}.{REPORT}")


def model_path(path: Path) -> Path:
    """``clean.edf.model.npz`` for ``clean.edf``."""
    return path.with_name(f"{path.name}.{MODEL}")
