"""The verdict, against reference values and a null space."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jointdiag.problems import VALUES, off_diagonal

from unmix.jointdiag import uniqueness


def freedom(h, t):
    """Which entries of E can be non-zero if I + E is to keep all matrices diagonal, to first order."""
    n = h.shape[1]
    units = np.eye(n * n).reshape(-1, n, n)
    H, T, off = h[:, None] * np.eye(n), t[:, None] * np.eye(n), ~np.eye(n, dtype=bool)
    changes = [
        np.concatenate([E @ H + H @ E.conj().T, E @ T + T @ E.T])[:, off].ravel()
        for E in np.concatenate([units, 1j * units])
    ]
    jacobian = np.hstack([np.real(changes), np.imag(changes)])
    values, vectors = np.linalg.eigh(jacobian @ jacobian.T)
    free = (vectors[:, values < 1e-9] ** 2).sum(axis=1).reshape(2, n, n).sum(axis=0) > 1e-9
    return np.triu(free | free.T, 1)


@st.composite
def small_problems(draw):
    n, n_hermitian = draw(st.integers(2, 4)), draw(st.integers(0, 2))
    n_symmetric = draw(st.integers(0 if n_hermitian else 1, 2))
    h = draw(arrays(float, (n_hermitian, n), elements=st.sampled_from([1, -1, 2, 0, -2]), fill=st.nothing()))
    entries = st.sampled_from([1, -1, 1j, 2, 0, -2j, 1 + 1j])
    return h, draw(arrays(complex, (n_symmetric, n), elements=entries, fill=st.nothing()))


def assert_is_a_second_solution(G, h, t):
    assert abs(np.linalg.det(G)) > 0.1
    assert (abs(G) > 0.1).sum() > len(G)
    assert off_diagonal(G * h[:, None] @ G.conj().T) < 1e-12
    assert off_diagonal(G * t[:, None] @ G.T) < 1e-12


@settings(max_examples=500)
@given(small_problems())
def test_the_verdict_agrees_with_a_null_space(problem):
    result, free = uniqueness(*problem), freedom(*problem)
    assert result.pairs == list(map(tuple, np.argwhere(free)))
    assert result.unique == (not free.any()) == (result.counterexample is None)
    assert {k for group in result.groups for k in group} == {k for pair in result.pairs for k in pair}
    if not result.unique:
        assert_is_a_second_solution(result.counterexample, *problem)


@pytest.mark.parametrize("case", VALUES["uniqueness"], ids=lambda case: case["case"])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_reference_values(case, scale):
    result = uniqueness(np.array(case["hermitian_diagonals"]) * scale, case["transpose_diagonals"] * scale)
    assert result.max_collinearity == pytest.approx(case["rho"], abs=1e-11)
    assert result.pairs == list(map(tuple, case["offending_pairs"]))


@pytest.mark.parametrize("ratio", [3, -3, 0])
def test_a_real_problem_has_a_real_counterexample(ratio):
    h = np.array([[1, 5, ratio], [2, 1, 2 * ratio]])
    G = uniqueness(h).counterexample
    assert G.dtype == float
    assert_is_a_second_solution(G, h, h)


def test_groups_are_apart_and_complex_diagonals_count_twice():
    assert uniqueness([[1, 1, 2, 1, 3], [1, 0, 2, 5, 0]]).groups == [[0, 2], [1, 4]]
    assert uniqueness([[1, 1j]]).unique


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "no diagonals"), (([1, 2],), "one diagonal in each row"), (([[1, 2]], [[1, 2, 3]]), "2 sources")],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        uniqueness(*arguments)
