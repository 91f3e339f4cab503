import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

EXPECTED_SKIPS = ("no GPU", "the real recordings are not at hand", "SCIPY_ARRAY_API is not set")


def forbid_unexpected_skip(report):
    """In CI a skip fails, unless its cause is one that no installation can remove."""
    if os.environ.get("UNMIX_FORBID_SKIPS") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(expected in reason for expected in EXPECTED_SKIPS):
            report.outcome, report.longrepr = "failed", f"Unexpected in CI. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return forbid_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_unexpected_skip((yield))


@pytest.fixture(scope="session")
def recordings():
    """The folder of real recordings, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings are not at hand")
    return folder
