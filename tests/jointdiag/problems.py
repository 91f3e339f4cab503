"""Sets of matrices and sources with a known answer."""

import json
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from unmix.metrics import amari_error

VALUES = json.loads(
    Path(__file__).with_name("values.json").read_text(),
    object_hook=lambda item: np.array(item["re"]) + 1j * np.array(item["im"]) if "re" in item else item,
)


def normal(rng, *shape, real=False):
    return rng.normal(size=shape) if real else rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)


def matrix_set(seed, n, n_hermitian, n_symmetric, *, real=False, condition=None, noise=0):
    """A, and matrices of both types that its inverse diagonalizes but for the noise."""
    rng = np.random.default_rng(seed)
    A = normal(rng, n, n, real=real)
    if condition:
        left, _, right = np.linalg.svd(A)
        A = left * np.geomspace(1, condition, n) @ right
    C = A * rng.normal(size=(n_hermitian, 1, n)) @ A.conj().T
    R = A * normal(rng, n_symmetric, 1, n, real=real) @ A.T
    E, F = (noise * normal(rng, *stack.shape, real=real) / np.sqrt(2) for stack in (C, R))
    return A, C + E + E.conj().mT, R + F + F.mT


def error(B, A):
    """The normalized Amari error, whatever the scale of the rows."""
    return amari_error(B / abs(B @ A).max(axis=1, keepdims=True), A, normalize=True)


def off_diagonal(stack):
    return abs(stack * (1 - np.eye(stack.shape[-1]))).max(initial=0)


def autoregressive(rng, n_samples, *coefficients):
    columns = [lfilter([1], [1, -a], rng.normal(size=n_samples + 300))[300:] for a in coefficients]
    return np.column_stack(columns) * np.sqrt(1 - abs(np.array(coefficients)) ** 2)


def non_stationary(rng, n_samples, n):
    return rng.normal(size=(n_samples, n)) * rng.uniform(0.3, 2, (10, n)).repeat(n_samples // 10, axis=0)


def improper(rng, n_samples, *circularities):
    c = np.array(circularities)
    return normal(rng, n_samples, len(c), real=True) * np.sqrt(1 + c) + 1j * rng.normal(
        size=(n_samples, len(c))
    ) * np.sqrt(1 - c)


def keyed(rng, n_samples, *n_phases):
    """Phase-shift keying: 2 phases are BPSK, 4 are QPSK."""
    return np.exp(2j * np.pi * rng.integers(n_phases, size=(n_samples, len(n_phases))) / n_phases)


def mixture(sources, seed):
    """X, S and A, for the sources that ``sources(rng)`` draws."""
    rng = np.random.default_rng(seed)
    S = sources(rng)
    S, A = S / S.std(axis=0), normal(rng, S.shape[1], S.shape[1], real=S.dtype.kind != "c")
    return S @ A.T, S, A
