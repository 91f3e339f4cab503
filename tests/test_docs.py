"""Every example in the manual runs: each page's blocks in order, in an empty folder."""

import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import unmix

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, str(page), "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("package", ["independence", "information", "jointdiag", "plot"])
def test_the_reference_lists_every_public_name(package):
    listed = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
    assert set(re.findall(r"::: unmix\.\S+\.(\w+)", listed)) >= set(import_module(f"unmix.{package}").__all__)


def test_the_reference_lists_every_estimator():
    listed = re.findall(r"::: unmix\.\S+\.(\w+)", (ROOT / "docs/reference/estimators.md").read_text("utf-8"))
    assert set(listed) >= set(unmix._ESTIMATORS)
