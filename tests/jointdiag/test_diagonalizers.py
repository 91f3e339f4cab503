"""The three iterations and the closed forms."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jointdiag.problems import VALUES, error, matrix_set, normal, off_diagonal
from sklearn.exceptions import ConvergenceWarning

from unmix._diagonalizers import mixed as _mixed
from unmix._diagonalizers import pham as _pham
from unmix._diagonalizers import unitary as _unitary
from unmix._diagonalizers.matrices import MatrixSet
from unmix._utils.linalg import adjoint
from unmix.jointdiag import (
    gevd,
    joint_diagonalize,
    pham_criterion,
    pham_diagonalize,
    put,
    sut,
    takagi,
    unitary_diagonalize,
)

pytestmark = pytest.mark.filterwarnings("error")
seeds = st.integers(0, 2**32)
both_fields = pytest.mark.parametrize("real", [True, False])


@pytest.mark.parametrize(
    ("size", "options", "runs"),
    [
        ((5, 1, 1), {}, 200),
        ((5, 2, 0), {}, 200),
        ((5, 0, 2), {}, 200),
        ((5, 3, 3), {}, 200),
        ((5, 2, 0), {"real": True}, 200),
        ((10, 1, 1), {}, 50),
        ((5, 3, 3), {"condition": 1000}, 50),
        ((20, 5, 5), {}, 20),
        ((40, 50, 50), {}, 1),
        ((1, 1, 1), {}, 1),
    ],
)
def test_exact_sets_are_solved(size, options, runs):
    for seed in range(runs):
        A, C, R = matrix_set(seed, *size, **options)
        result = joint_diagonalize(C, R)
        assert error(result.diagonalizer, A) < 1e-9
        assert result.diagonalizer.dtype == A.dtype
        assert result.converged
        assert result.residual < 1e-9


@pytest.mark.parametrize("size", [(5, 1, 0), (5, 0, 1), (8, 1, 0)])
def test_one_matrix_gets_one_of_its_many_solutions(size):
    for seed in range(20):
        result = joint_diagonalize(*matrix_set(seed, *size)[1:])
        assert result.residual < 1e-9
        assert result.n_iter < 30
        assert result.uniqueness.groups == [list(range(size[0]))]


@given(seeds)
def test_a_collinear_pair_leaves_the_others_separated(seed):
    rng = np.random.default_rng(seed)
    A, h, t = normal(rng, 5, 5), rng.normal(size=(3, 1, 5)), normal(rng, 2, 1, 5)
    h[..., 1], t[..., 1] = rng.choice([-2, 2]) * h[..., 0], 2j * t[..., 0]
    result = joint_diagonalize(A * h @ adjoint(A), A * t @ A.T)
    (pair,) = result.uniqueness.pairs
    gains = abs(result.diagonalizer @ A)
    assert result.residual < 1e-9
    assert gains[list(pair), 2:].max() < 1e-8
    assert np.delete(gains, pair, axis=0)[:, :2].max() < 1e-8


@pytest.mark.parametrize("solver", [joint_diagonalize, unitary_diagonalize, pham_diagonalize])
def test_a_symmetric_problem_is_no_trap(solver):
    trap = VALUES["symmetric_start_trap"]
    assert error(solver(trap["hermitian"]).diagonalizer, np.array(trap["A"])) < 1e-9


@pytest.mark.parametrize(("noise", "bound"), [(0.01, 0.003), (0.1, 0.03), (0.5, 0.15), (2, 0.5), (1000, 1)])
def test_the_iteration_settles_under_any_noise(noise, bound):
    for seed in range(10):
        A, C, R = matrix_set(seed, 10, 5, 5, condition=3, noise=noise)
        result = joint_diagonalize(C, R)
        assert result.converged
        assert error(result.diagonalizer, A) < bound
        assert np.linalg.cond(result.diagonalizer) < 10


def test_units_do_not_matter():
    A, C, R = matrix_set(0, 4, 3, 2)
    units = np.array([1e-13, 1, 1e5, 1e-60])[:, None]
    for scale in 1e-120, 1e200:
        B = joint_diagonalize(C * units * units.T * scale, R * units * units.T * scale).diagonalizer
        assert error(B, units * A) < 1e-9


def test_a_matrix_with_a_complex_diagonal_counts_as_two():
    A = normal(rng := np.random.default_rng(0), 4, 4)
    assert error(joint_diagonalize([A * normal(rng, 4) @ adjoint(A)]).diagonalizer, A) < 1e-9


@both_fields
def test_gradients_equal_finite_differences(real):
    _, C, R = matrix_set(0, 4, 3, 2, real=real, noise=0.5)
    B, D = normal(np.random.default_rng(1), 2, 4, 4, real=real)
    D *= 1 - np.eye(4)
    for criterion, direction in [
        (lambda B: _mixed._criterion(MatrixSet.prepared(C, R), B), D + np.eye(4)),
        (lambda B: _pham._criterion(C @ C, np.array([0.2, 0.3, 0.5]), B), D),
        (lambda B: _unitary._criterion(MatrixSet.prepared(C), B), D - adjoint(D)),
    ]:
        below, above = (criterion(B + step * direction @ B).loss for step in (-1e-6, 1e-6))
        assert (above - below) / 2e-6 == pytest.approx(
            np.vdot(criterion(B).gradient, direction).real, rel=1e-5
        )


def jacobi_sweep(M):
    """One sweep of Cardoso and Souloumiac, and its largest sine."""
    largest = 0
    for pair in map(list, combinations(range(M.shape[1]), 2)):
        (a, b), (_, d) = M[:, pair][:, :, pair].transpose(1, 2, 0)
        g = np.array([(a - d).real, 2 * b.real, 2 * b.imag])
        v = np.linalg.eigh(g @ g.T).eigenvectors[:, -1]
        v *= np.copysign(1, v[0])
        c = np.sqrt((1 + v[0]) / 2)
        s, G = (v[1] + 1j * v[2]) / (2 * c), np.eye(M.shape[1], dtype=complex)
        G[np.ix_(pair, pair)] = [[c, s], [-s.conjugate(), c]]
        M, largest = G @ M @ adjoint(G), max(largest, abs(s))
    return M, largest


@both_fields
@pytest.mark.parametrize("noise", [0, 0.1, 10])
def test_no_jacobi_rotation_improves_the_unitary_diagonalizer(real, noise):
    for seed in range(10):
        A, C, _ = matrix_set(seed, 6, 8, 0, real=real, condition=1, noise=noise)
        U = unitary_diagonalize(C).diagonalizer
        assert U.dtype == A.dtype
        assert U @ adjoint(U) == pytest.approx(np.eye(6), abs=1e-12)
        assert jacobi_sweep(U @ C @ adjoint(U))[1] < 1e-6
        assert noise or error(U, A) < 1e-9


def test_the_unitary_diagonalizer_reaches_the_optimum_of_jacobi_sweeps():
    _, M, _ = matrix_set(0, 6, 12, 0, condition=1, noise=0.2)
    U = unitary_diagonalize(M).diagonalizer
    ours = U @ M @ adjoint(U)
    for _ in range(20):
        M, _ = jacobi_sweep(M)
    assert np.linalg.norm(ours.diagonal(0, 1, 2)) == pytest.approx(
        np.linalg.norm(M.diagonal(0, 1, 2)), rel=1e-12
    )


def test_one_matrix_determines_a_unitary_diagonalizer():
    assert unitary_diagonalize([np.diag([1, 2, 0])]).uniqueness.unique
    assert unitary_diagonalize([np.diag([1, 2, 1])]).uniqueness.max_collinearity == pytest.approx(1)
    assert unitary_diagonalize([np.zeros((3, 3))]).uniqueness.groups == [[0, 1, 2]]


@both_fields
def test_pham_solves_exact_sets_and_minimizes_on_noisy_ones(real):
    rng = np.random.default_rng(0)
    A, variances, weights = normal(rng, 6, 6, real=real), rng.uniform(0.1, 2, (9, 1, 6)), rng.random(9)
    assert error(pham_diagonalize(A * variances @ adjoint(A)).diagonalizer, A) < 1e-9
    X = A * np.sqrt(variances) @ normal(rng, 9, 6, 30, real=real)
    C = X @ adjoint(X)
    B = pham_diagonalize(C, weights).diagonalizer
    assert B.dtype == A.dtype
    assert np.average(B @ C @ adjoint(B), 0, weights).diagonal() == pytest.approx(1)
    for D in 1e-4 * normal(rng, 20, 6, 6, real=real):
        assert pham_criterion(B, C, weights) < pham_criterion(B + D @ B, C, weights)


@pytest.mark.parametrize("solver", [joint_diagonalize, unitary_diagonalize, pham_diagonalize])
def test_stopping_early_warns(solver):
    _, C, _ = matrix_set(0, 6, 8, 0, noise=1)
    with pytest.warns(ConvergenceWarning, match="after 2 steps"):
        assert not solver(C @ C, max_iter=2).converged


@given(seeds, st.lists(st.sampled_from([0, 1e-15, 0.3, 1, 1, 2]), min_size=1, max_size=6))
def test_takagi_with_equal_and_zero_values(seed, values):
    Q = np.linalg.qr(normal(np.random.default_rng(seed), len(values), len(values))).Q
    U, sigma = takagi(Q * values @ Q.T)
    assert sigma == pytest.approx(sorted(values, reverse=True), abs=1e-13)
    assert U * sigma @ U.T == pytest.approx(Q * values @ Q.T, abs=1e-13)
    assert U @ adjoint(U) == pytest.approx(np.eye(len(values)), abs=1e-13)


@pytest.mark.parametrize("case", VALUES["takagi"])
def test_takagi_reference_values(case):
    for R in case["C"], np.real_if_close(case["C"]):
        U, sigma = takagi(R)
        assert sigma == pytest.approx(case["singular_values"], abs=1e-11)
        assert U * sigma @ U.T == pytest.approx(R)


def test_closed_forms_reference_values():
    v = VALUES["two_matrix"]
    for result, values in [
        (sut(v["C0"], v["R_distinct"]), [0.8, 0.2]),
        (put(v["C1"], v["R_equal"]), [1, -0.5]),
        (gevd(v["C0"], v["C1"]), [0.5, -0.25]),
    ]:
        assert result.values == pytest.approx(values)
        assert result.uniqueness.unique
        assert error(result.diagonalizer, v["A"]) < 1e-12
    for result in sut(v["C0"], v["R_equal"]), put(v["C0"], v["R_equal"]):
        assert result.uniqueness.pairs == [(0, 1)]
        assert result.values[0] == pytest.approx(result.values[1])
        assert result.residual < 1e-9


@both_fields
def test_closed_forms_solve_exact_pairs(real):
    for seed in range(50):
        A, (C, other), (R, second) = matrix_set(seed, 5, 2, 2, real=real)
        positive, skewed = A @ adjoint(A), A * normal(np.random.default_rng(seed), 5, real=real) @ adjoint(A)
        results = [sut(positive, R), put(C, R), put(skewed, R), gevd(C, other), gevd(positive, skewed)]
        for result in [*results, gevd(R, second, symmetric=True)]:
            assert error(result.diagonalizer, A) < 1e-9
            assert result.diagonalizer.dtype == A.dtype
        (B, values), (P, ratios) = ((result.diagonalizer, result.values) for result in results[:2])
        assert B @ positive @ adjoint(B) == pytest.approx(np.eye(5), abs=1e-9)
        assert pytest.approx(np.diag(values), abs=1e-9) == B @ R @ B.T
        assert pytest.approx(np.diag(np.sign((P @ R @ P.T).diagonal().real)), abs=1e-9) == P @ R @ P.T
        assert P @ C @ adjoint(P) == pytest.approx(
            P @ R @ P.T * ratios if real else np.diag(ratios), abs=1e-8
        )


def test_put_with_opposite_values_still_diagonalizes_and_names_the_pair():
    A = normal(np.random.default_rng(0), 3, 3)
    C, R = A * [1, -1, 0] @ adjoint(A), A * [1, 1j, 2] @ A.T
    B = (result := put(C, R)).diagonalizer
    assert off_diagonal(np.array([B @ C @ adjoint(B), B @ R @ B.T])) < 1e-9
    assert result.uniqueness.pairs == [(0, 2)]


def test_real_input_stays_real_where_the_eigenvalues_are_complex():
    assert gevd([[1, 0], [0, -1]], [[0.5, 1], [1, 0]]).diagonalizer.dtype == float
    assert takagi([[2, 1], [1, 2]]).unitary.dtype == float


SQUARE, SINGULAR = np.eye(3), np.diag([1.0, 2, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: joint_diagonalize(), "no matrices"),
        (lambda: joint_diagonalize([], np.empty((0, 2, 2))), "no matrices"),
        (lambda: joint_diagonalize(SQUARE), r"shape \(3, 3\). Put a single matrix in a list"),
        (lambda: joint_diagonalize(np.ones((3, 3, 5))), "square"),
        (lambda: joint_diagonalize([SQUARE, np.eye(2)]), "differ in size"),
        (lambda: joint_diagonalize([SQUARE], [np.eye(2)]), "3 x 3 .* 2 x 2"),
        (
            lambda: joint_diagonalize(symmetric=[SQUARE, SQUARE * np.nan]),
            r"symmetric contains NaN.*\[1, 0, 0\]",
        ),
        (lambda: joint_diagonalize([[["a"]]]), "numbers"),
        (lambda: joint_diagonalize([SINGULAR, SINGULAR**2]), "singular.*rank 2"),
        (lambda: joint_diagonalize(np.ones((2, 3, 3))), "singular.*rank 1"),
        (lambda: joint_diagonalize(np.zeros((2, 3, 3))), "singular.*rank 0"),
        (lambda: joint_diagonalize([SQUARE], max_iter=0), "max_iter"),
        (lambda: pham_diagonalize([SQUARE, SINGULAR]), "matrix 1 is singular"),
        (lambda: pham_diagonalize([SQUARE], [1, 2]), "weights"),
        (lambda: pham_criterion(np.eye(2), [SQUARE]), "shape"),
        (lambda: takagi([[1, 1j], [-1j, 1]]), "transpose"),
        (lambda: takagi(np.ones((2, 3))), "square"),
        (lambda: sut(SINGULAR, SQUARE), "positive definite"),
        (lambda: put(SQUARE, SINGULAR * 1j), "symmetric must be invertible"),
        (lambda: gevd(SINGULAR, SQUARE), "first must be invertible"),
        (lambda: gevd(SQUARE, np.eye(2)), "must agree"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("solver", [joint_diagonalize, pham_diagonalize])
def test_a_set_that_is_singular_but_for_rounding_is_refused(solver):
    for seed in range(50):
        rng = np.random.default_rng(seed)
        A = rng.normal(size=(4, 3))
        with pytest.raises(ValueError, match="singular"):
            solver(A * rng.uniform(1, 2, (2, 1, 3)) @ A.T)


def test_sums_over_a_set_equal_those_over_its_transformed_matrices():
    rng = np.random.default_rng(0)
    matrices, B = MatrixSet.prepared(normal(rng, 3, 4, 4), normal(rng, 2, 4, 4)), normal(rng, 4, 4)
    M = matrices.transformed(B).stack
    expected = [np.einsum("akl,all->kl", M, M.conj()), (M @ adjoint(M)).sum(axis=0)]
    np.testing.assert_allclose(matrices.correlate(B, squares=True)[2], np.hstack(expected))


def test_two_matrices_without_an_exact_solution_spoil_only_the_pair_at_fault():
    A, second = np.random.default_rng(0).normal(size=(4, 4)), np.diag([1.0, -1, 3, 5])
    second[0, 1] = second[1, 0] = 0.1  # beside the signs (1, -1), this makes two eigenvalues complex
    result = gevd(A @ np.diag([1, -1, 1, 1]) @ A.T, A @ second @ A.T)
    assert result.diagonalizer.dtype == float
    np.testing.assert_allclose(abs(result.diagonalizer @ A)[:2], np.eye(4)[[3, 2]], atol=1e-9)


@pytest.mark.parametrize("empty", [[], (), np.empty((0, 2, 2))])
def test_an_empty_family_is_one_that_is_left_out(empty):
    matrices = [[[2, 1], [1, 1]], [[5, 1], [1, 1]]]
    expected = joint_diagonalize(matrices).diagonalizer
    np.testing.assert_array_equal(joint_diagonalize(matrices, empty).diagonalizer, expected)
