"""Made-up scenes, runs of fMRI and tables with a known truth, and the scores against it."""

import nibabel
import numpy as np
from scipy import fft, ndimage, stats
from scipy.optimize import linear_sum_assignment

from unmix._utils.linalg import unit_rows


def correlations(truth, found):
    """Between the columns of two arrays."""
    return stats.zscore(truth).T @ stats.zscore(found) / len(truth)


def make_spectra(count, rng, n_bands=120):
    bands = np.linspace(0, 1, n_bands)
    centres, widths, heights = rng.uniform([0, 0.04, 0.1], [1, 0.25, 0.6], (count, 4, 1, 3)).transpose(
        3, 0, 1, 2
    )
    return 0.1 + (heights * np.exp(-(((bands - centres) / widths) ** 2))).sum(axis=1)


def make_scene(
    seed, count=4, *, alpha=1.0, purest=1.0, shading=0.0, snr=30, variability=0.0, n_pixels=6400, spectra=None
):
    """Pixels, their materials' spectra, and Dirichlet abundances of which none exceeds ``purest``."""
    rng = np.random.default_rng(seed)
    spectra = make_spectra(count, rng) if spectra is None else spectra
    abundances = rng.dirichlet([alpha] * len(spectra), 20 * n_pixels)
    abundances = abundances[abundances.max(axis=1) <= purest][:n_pixels]
    X = abundances @ spectra
    for share, spectrum in zip(abundances.T, spectra, strict=True):
        shapes = stats.zscore(ndimage.gaussian_filter1d(rng.normal(size=(8, X.shape[1])), 8), axis=1)
        amounts = variability * rng.normal(size=(len(X), 8)) * unit_rows(1 / np.arange(1, 9)[None])
        X += share[:, None] * spectrum * (amounts @ shapes)
    X *= rng.uniform(1 - shading, 1 + shading, (len(X), 1))
    return X + rng.normal(size=X.shape) * np.sqrt(np.mean(X**2)) * 10 ** (-snr / 20), spectra, abundances


def score_scene(endmembers, abundances, true_endmembers, true_abundances):
    """Per true material, the correlation of its abundances and its spectral angle: 0 and 90 if missed."""
    angles = np.degrees(np.arccos((unit_rows(true_endmembers) @ unit_rows(endmembers).T).clip(-1, 1)))
    true, found = linear_sum_assignment(angles)
    r, angle = np.zeros(len(angles)), np.full(len(angles), 90.0)
    r[true], angle[true] = correlations(true_abundances, abundances)[true, found], angles[true, found]
    return r, angle


def make_networks(mask, count, rng, width=2.5, n_blobs=3):
    """Maps ``(x, y, z, count)`` with a peak of 1, each of a few Gaussian blobs well inside the mask."""
    places = np.argwhere(ndimage.binary_erosion(mask, iterations=round(1.5 * width)))
    maps = np.zeros((*mask.shape, count))
    for k in range(count):
        maps[*places[rng.choice(len(places), n_blobs)].T, k] = 1
    maps = ndimage.gaussian_filter(maps, (width, width, width, 0), mode="constant")
    return (maps / maps.max(axis=(0, 1, 2))).astype(np.float32)


def make_courses(n_volumes, count, rng):
    """Time courses of unit variance, between 0.01 and about 0.1 Hz at a repetition time of 2 s."""
    cosines = fft.dct(ndimage.gaussian_filter1d(rng.normal(size=(n_volumes, count)), 1.5, axis=0), axis=0)
    cosines[: int(0.04 * n_volumes) + 1] = 0
    return stats.zscore(fft.idct(cosines, axis=0)).astype(np.float32)


def as_run(values, voxel_size=3.0, t_r=2.0):
    image = nibabel.Nifti1Image(values, np.diag([voxel_size] * 3 + [1]))
    image.header.set_zooms([voxel_size] * 3 + [t_r])
    return image


HEAD = np.linalg.norm(np.indices((20, 22, 16)).T / [9.5, 10.5, 7.5] - 1, axis=-1).T < 0.9


def make_small_run(networks, seed, n_volumes=60, strength=0.03):
    """A run on the grid of ``HEAD``, with drifts and noise. Returns it, and its networks' time courses."""
    rng = np.random.default_rng(seed)
    courses = make_courses(n_volumes, networks.shape[3], rng)
    drift = rng.normal(0, 0.02, (*HEAD.shape, 1)) * np.linspace(0, 1, n_volumes)
    values = 1000 * HEAD[..., None] * (1 + strength * networks @ courses.T + drift)
    return as_run(abs(values + rng.normal(0, 8, values.shape)).astype(np.float32)), courses


def make_modules(seed, n_rows=3000, n_columns=120, count=60, noise=0.6):
    """A table like gene expression, and its modules: few rows each, overlapping, amid unequal noise."""
    rng = np.random.default_rng(seed)
    loudness = rng.lognormal(0, 0.5, (n_rows, 1))
    modules = np.zeros((n_rows, count))
    for module in modules.T:
        rows = rng.choice(
            n_rows,
            round(np.exp(rng.uniform(np.log(4), np.log(80)))),
            False,
            loudness[:, 0] ** 3 / (loudness**3).sum(),
        )
        module[rows] = rng.uniform(1, 3, len(rows))
    activity = rng.laplace(size=(count, n_columns)) * rng.lognormal(-0.7, 0.5, (count, 1))
    sources = modules + 0.1 * loudness * rng.normal(size=modules.shape)
    return sources @ activity + noise * loudness * rng.normal(size=(n_rows, n_columns)), modules


def count_regulons(sources, genes, regulons):
    """Regulons of 3 genes or more that a component's k most extreme, k <= 200, match at F1 >= 0.5."""
    members = np.array([genes.isin(own.gene_id) for _, own in regulons.groupby("regulator")])
    members = members[members.sum(axis=1) >= 3]
    hits = members[:, np.argsort(-abs(sources), axis=0)[:200]].cumsum(axis=1)
    f1 = 2 * hits / (members.sum(axis=1)[:, None, None] + np.arange(1, 201)[:, None])
    return int(np.count_nonzero(f1.max(axis=(1, 2)) >= 0.5))
