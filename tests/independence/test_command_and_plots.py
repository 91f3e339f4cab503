import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from typer.testing import CliRunner

from unmix import independence as ind
from unmix import plot
from unmix._app.cli import app


@pytest.fixture
def X():
    x, y, z = np.random.default_rng(0).normal(size=(3, 400))
    return np.column_stack([x, x**2 + y / 2, z])


@pytest.fixture
def run(tmp_path):
    def run(X, *options):
        np.savetxt(
            tmp_path / "table.csv", X, delimiter=",", header=",".join("abcd"[: X.shape[1]]), comments=""
        )
        return CliRunner().invoke(app, ["test", str(tmp_path / "table.csv"), *options])

    return run


def dependent_pairs(result):
    return [
        pair["first"] + pair["second"] for pair in json.loads(result.stdout)["pairs"] if pair["dependent"]
    ]


def test_command_names_the_dependent_pair(run, X):
    assert dependent_pairs(run(X, "--json")) == ["ab"]
    text = run(np.column_stack([X, np.ones(len(X))])).stdout
    assert "1 of 3" in text and "jointly: dependent" in text and "'d'" in text


def test_command_is_not_fooled_by_smooth_series(run):
    X = lfilter([1], [1, -0.95], np.random.default_rng(0).normal(size=(2000, 3)), axis=0)
    assert dependent_pairs(run(X, "--json")) == []
    assert "--independent-rows" in run(X).stdout
    assert len(dependent_pairs(run(X, "--json", "--independent-rows"))) == 3


def test_command_takes_a_lag(run, X):
    X[:, 1] = np.roll(X[:, 1], 3)
    assert dependent_pairs(run(X, "--json", "--lag", "3")) == ["ab"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (400, ["--level", "5"], "between 0 and 1"),
        (400, ["--channels", "a"], "too few columns"),
        (4, [], "at least 5"),
    ],
)
def test_command_explains_mistakes(run, X, rows, options, message):
    result = run(X[:rows], *options)
    assert result.exit_code == 1
    assert message in result.stderr


def test_dependence_plot_marks_the_pair_and_keeps_names_as_text(X):
    ax = Figure().subplots()
    plot.dependence(ind.pairwise_dependence(X), ["$\\bad{$", "b", "c"], ax=ax)
    ax.figure.draw_without_rendering()
    assert sorted(ax.lines[0].get_xydata().tolist()) == [[0, 1], [1, 0]]


@pytest.mark.parametrize(("measure", "component"), [("fd", ()), ("gfd", ()), ("gfd", 1), ("hfd", (0, 1))])
def test_fitted_and_kernel_functions_draw_alike(X, measure, component):
    fit = ind.fit_difference(X[:60, :2], measure, regularization=1e-8)
    meshes = [
        plot.density_difference(function, component, ax=Figure().subplots()).get_array()
        for function in (fit, ind.difference_function(X[:60, :2], measure, grid=101))
    ]
    assert_allclose(*meshes, atol=0.05 * abs(meshes[1]).max())


def test_landscapes_are_scaled_only_to_be_compared(X):
    curves = {measure: ind.landscape(X[:100, :2], measure, n_angles=9) for measure in ("fd", "gfd")}
    assert_allclose(plot.landscape(curves["fd"], ax=Figure().subplots())[0].get_ydata(), curves["fd"].values)
    assert [np.ptp(line.get_ydata()) for line in plot.landscape(curves, ax=Figure().subplots())] == [1, 1]
