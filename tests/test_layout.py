"""The layout that docs/contributing.md describes."""

import ast
import subprocess
import sys
from pathlib import Path

import unmix

SOURCE = Path(unmix.__file__).parent
PUBLIC = {path.name for path in SOURCE.iterdir() if path.is_dir() and not path.name.startswith("_")}


def test_nobody_reaches_into_another_packages_underscore_modules():
    for path in SOURCE.rglob("*.py"):
        home = path.relative_to(SOURCE).parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            package, *inside = (node.module or "").split(".") if isinstance(node, ast.ImportFrom) else [""]
            assert not (node_is_relative(node) and package in PUBLIC - {home} and inside), (
                f"{path}: {node.module}"
            )


def node_is_relative(node):
    return isinstance(node, ast.ImportFrom) and node.level > 0


def test_a_plain_fit_runs_code_of_at_most_twenty_files():
    X, files = unmix.datasets.make_mixture(6, 5000, random_state=0).X, set()
    model = unmix.ICA().fit(X)
    sys.setprofile(lambda frame, event, _: files.add(frame.f_code.co_filename))
    try:
        model.fit(X)
    finally:
        sys.setprofile(None)
    assert 10 < len([file for file in files if SOURCE in Path(file).parents]) <= 20


def test_the_library_imports_nothing_of_the_application():
    code = (
        "import sys, numpy, unmix; X = numpy.random.default_rng(0).laplace(size=(500, 3));"
        "unmix.diagnose(unmix.ICA().fit(X), X); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"unmix.io", "unmix._app", "matplotlib", "typer", "jinja2", "soundfile", "mne", "torch"} & set(
        loaded
    )
