"""Information potentials and forces (Principe 2010), and Dharmani's reference potentials.

Every function takes one variable ``(n_samples,)`` or several ``(n_samples, n)``, and standardizes it.
References are points in the units of ``x``, often some of its rows, and are standardized along with it.
``bandwidth`` is as in ``density_difference``. Large samples of up to three columns are binned, which
takes linear time and errs by less than 1% of the largest value.
"""

from dataclasses import replace
from itertools import starmap
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from .._density.gaussian import Derivative, derivatives, kernel_factor, require_affordable
from .._utils.threads import own_threads
from .._utils.validation import as_table, finite_samples, require_positive
from ._averages import Averages, direct_work
from ._binned import MEDIUM, Lattice
from ._functions import kernel_estimates, quadrature_grid
from ._many_columns import Radial, radial_work
from ._measures import ALWAYS_EXACT, summation
from ._setting import Bandwidth, Setting, prepare
from ._tensor import along_axes

_MAX_MATRIX_VALUES = 2**27


def _prepare(x: ArrayLike, references: ArrayLike | None, bandwidth: Bandwidth) -> tuple[Setting, Setting]:
    """The samples and the references, which are the samples again if there are none."""
    setting = prepare(as_table(x), "fd", bandwidth, min_columns=1)
    if references is None:
        return setting, setting
    points = finite_samples(as_table(references), name="references")
    if points.shape[1] != setting.Z.shape[1]:
        raise ValueError(f"references has {points.shape[1]} columns, but x has {setting.Z.shape[1]}.")
    return setting, replace(setting, Z=(points - setting.mean) / setting.scale)


def _pairs(samples: Setting, references: Setting) -> Radial:
    require_affordable(radial_work(len(samples.Z), len(references.Z)), "Use fewer samples or references.")
    return Radial(samples, references.Z)


def _binned_fields(samples: Setting, references: Setting, orders: list[Derivative]) -> np.ndarray | None:
    """At the samples, these derivatives of the references' potential; None if the exact sum is quicker."""
    work = radial_work(len(samples.Z), len(references.Z))
    if len(samples.Z) * len(references.Z) <= ALWAYS_EXACT**2:
        return None
    lattice = Lattice.of(samples, MEDIUM)  # the kernel of a potential is wider than that of a density
    source = lattice if references is samples else Lattice.of(references, MEDIUM)
    if not (lattice.beats(work) and source.beats(work)):
        return None
    mass, widths = source.masses()[0], np.sqrt(2) * samples.widths
    factors = (kernel_factor(lattice.positions, widths, order) for order in orders)
    fields = (along_axes(list(starmap(factor, enumerate(source.positions))), mass) for factor in factors)
    return np.column_stack(list(map(lattice.read, fields)))


def _require_small(*shape: int) -> None:
    if prod(shape) > _MAX_MATRIX_VALUES:
        raise ValueError(
            f"A matrix of shape {shape} is too large. Use fewer samples, or pass a few references."
        )


def _grid(alpha: float, *settings: Setting) -> tuple[list[np.ndarray], float]:
    points = np.vstack([setting.Z for setting in settings])
    return quadrature_grid(points, settings[0].widths, reach=7 / np.sqrt(min(alpha, 1)))


def _density(setting: Setting, axes: list[np.ndarray]) -> np.ndarray:
    return np.maximum(next(kernel_estimates(setting, axes))[1], np.finfo(float).tiny)


def _potential(setting: Setting, alpha: float) -> float:
    if require_positive(alpha, "alpha") == 2:
        with own_threads():
            return summation(setting).terms().joint
    axes, volume = _grid(alpha, setting)
    return volume * float((_density(setting, axes) ** alpha).sum())


def information_potential(x: ArrayLike, bandwidth: Bandwidth = "rot", *, alpha: float = 2) -> float:
    """IP: the integral of the kernel density estimate of standardized ``x`` to the power ``alpha``.

    Renyi's entropy of that order is ``log(IP) / (1 - alpha)``. Orders other than 2 take up to three columns.
    For a large sample of more, it is drawn at random, as ``density_difference`` describes.

    Examples
    --------
    >>> round(information_potential(np.random.default_rng(0).normal(size=100_000)), 2)  # 1 / (2 sqrt(pi))
    0.28
    """
    return _potential(_prepare(x, None, bandwidth)[0], alpha)


def reference_potential(
    x: ArrayLike, references: ArrayLike, bandwidth: Bandwidth = "rot", *, alpha: float = 2
) -> float:
    """RIP: the information potential of the ``references``, with the scale and bandwidth of ``x``."""
    return _potential(_prepare(x, references, bandwidth)[1], alpha)


def cross_reference_potential(
    x: ArrayLike, references: ArrayLike, bandwidth: Bandwidth = "rot", *, alpha: float = 2
) -> float:
    """CRIP: the integral of the density of ``x`` times that of the ``references`` to the power ``alpha - 1``.

    With a second sample as the references, this is the cross information potential.
    """
    if require_positive(alpha, "alpha") == 2:
        return float(sample_potentials(x, references, bandwidth).mean())
    samples, points = _prepare(x, references, bandwidth)
    axes, volume = _grid(alpha, samples, points)
    return volume * float(np.vdot(_density(samples, axes), _density(points, axes) ** (alpha - 1)))


def sample_potentials(
    x: ArrayLike, references: ArrayLike | None = None, bandwidth: Bandwidth = "rot"
) -> np.ndarray:
    """The potential at each sample: the row means of ``interaction_matrix``, which is never stored."""
    samples, points = _prepare(x, references, bandwidth)
    if (binned := _binned_fields(samples, points, derivatives("fd", samples.Z.shape[1]))) is not None:
        return np.maximum(binned[:, 0], 0)
    return _pairs(samples, points).potentials()


def information_forces(x: ArrayLike, bandwidth: Bandwidth = "rot", *, alpha: float = 2) -> np.ndarray:
    """The force on each standardized sample, in the shape of ``x``: N / 2 times the potential's gradient."""
    setting = _prepare(x, None, bandwidth)[0]
    (N, n), slopes = setting.Z.shape, derivatives("gfd", setting.Z.shape[1])
    if require_positive(alpha, "alpha") != 2:
        axes, volume = _grid(alpha, setting)
        field = -alpha / 2 * volume * _density(setting, axes) ** (alpha - 1)
        averages = Averages(setting, n * direct_work(N, field.shape, "grid"))
        factors = (kernel_factor(axes, setting.widths, slope) for slope in slopes)
        forces = np.column_stack([averages.at_samples(factor, field) for factor in factors])
    elif (binned := _binned_fields(setting, setting, slopes)) is not None:
        forces = binned
    else:
        forces = _pairs(setting, setting).forces()
    return forces.reshape(np.shape(x))


def interaction_matrix(
    x: ArrayLike, references: ArrayLike | None = None, bandwidth: Bandwidth = "rot"
) -> np.ndarray:
    """The overlap of each sample's kernel with each reference's, ``(n_samples, n_references)``.

    Its mean is CRIP; without references, IP. Where they are rows of ``x``, those rows of it give RIP.
    """
    samples, points = _prepare(x, references, bandwidth)
    _require_small(len(samples.Z), len(points.Z))
    return _pairs(samples, points).overlaps()


def force_matrix(
    x: ArrayLike, references: ArrayLike | None = None, bandwidth: Bandwidth = "rot"
) -> np.ndarray:
    """The pull of each reference on each sample: ``(n_samples, n_references)``, then any columns."""
    samples, points = _prepare(x, references, bandwidth)
    _require_small(len(samples.Z), *points.Z.shape)
    forces = (points.Z - samples.Z[:, None]) / (2 * samples.widths**2)
    forces *= _pairs(samples, points).overlaps()[..., None]
    return forces[..., 0] if np.ndim(x) == 1 else forces
