"""Genes, fMRI and cubes. Run ``OMP_NUM_THREADS=1 python -m benchmarks.maps [TABLE ...]``."""

import gzip
import io
import json
import sys
import tempfile
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from scipy import fft, ndimage, optimize
from scipy import io as matlab
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

import unmix

from .harness import DATA, print_table
from .map_data import correlations, count_regulons, make_courses, make_networks, make_scene, score_scene

BOLD = DATA / "fmri/bold.nii.gz"


def once(function, *args):
    """The CPU seconds of one call, and its result."""
    start = time.process_time()
    result = function(*args)
    return time.process_time() - start, result


def _ecoli():
    expression = pd.read_csv(DATA / "table/ecoli_expression.csv", index_col=0)
    return expression, pd.read_csv(DATA / "table/ecoli_regulons.csv")


def _expression_tables():
    """The name, the table, its regulons, and the numbers of components to try."""
    yield "E. coli", *_ecoli(), (100, 150, 200)
    if not (package := find_spec("pymodulon")):  # only its files are used
        return
    for name, file, key, orders in [
        ("B. subtilis", "bsub", "log_tpm", (50, 100, 150)),
        ("S. aureus", "staph", "X", (20, 40, 80)),
    ]:
        with gzip.open(Path(package.origin).parent / f"data/objects/{file}_data.json.gz") as packed:
            tables = json.load(packed)
        yield name, *(pd.read_json(io.StringIO(tables[part])) for part in (key, "trn")), orders


def genes():
    def row(name, expression, regulons, n):
        def run(model):
            seconds, sources = once(model.fit_transform, expression.to_numpy())
            return count_regulons(sources, expression.index, regulons), seconds

        counts, seconds = np.transpose([run(FastICA(n, random_state=seed)) for seed in range(3)])
        own, consensus = run(unmix.ICA(n)), run(unmix.ICA(n, consensus=True))
        peer = f"{', '.join(f'{count:.0f}' for count in counts)} in {np.median(seconds):.2f} s"
        cells = [f"{count} in {spent:.2f} s" for count, spent in (own, consensus)]
        return [name, n, peer, cells[0], np.median(seconds) / own[1], cells[1]]

    unmix.ICA(20, consensus=2).fit(_ecoli()[0])
    header = ["Table", "Components", "FastICA, three seeds", "`ICA`", "Speed", "`consensus=True`"]
    print_table(
        "Regulons", header, (row(*table, n) for *table, orders in _expression_tables() for n in orders)
    )


def robustica(orders=(100, 150, 200)):
    from robustica import RobustICA

    expression, regulons = _ecoli()

    def row(n):
        X = expression.to_numpy()
        peer_time, (peer, _) = once(RobustICA(n_components=n, random_state=0, verbose=False).fit_transform, X)
        seconds, own = once(unmix.ICA(n, consensus=True).fit_transform, X)
        counts = [count_regulons(sources, expression.index, regulons) for sources in (peer, own)]
        return [n, *counts, peer_time, seconds, peer_time / seconds]

    header = ["Components", "robustica", "`consensus=True`", "robustica, s", "`consensus=True`, s", "Speed"]
    print_table("Consensus", header, map(row, orders))


class RealRun:
    """The real run, into which networks are planted."""

    def __init__(self):
        from nilearn.masking import compute_epi_mask

        self.image = nibabel.load(BOLD)
        self.values = self.image.get_fdata(dtype=np.float32)
        self.mean = self.values.mean(axis=3, keepdims=True)
        self.mask = compute_epi_mask(self.image).get_fdata() > 0

    def plus(self, change, shift=0):
        """The run, rolled in time by ``shift``, with this change as a share of each voxel's mean."""
        values = np.roll(self.values, shift, axis=3) + self.mean * change
        return nibabel.Nifti1Image(values.round().astype(np.int16), self.image.affine, self.image.header)

    def closest(self, networks, maps):
        """Each network's correlations with the maps of an image, within the brain."""
        return correlations(networks[self.mask], maps.get_fdata()[self.mask])


def task():
    from nilearn.glm.first_level import compute_regressor

    events, times = pd.read_csv(DATA / "fmri/events.tsv", sep="\t"), 2.0 * np.arange(156)
    blocks = np.array([events.onset, events.duration, np.ones(len(events))])
    responses = [(name, offset) for name in ("glover", "spm") for offset in (0, 1)]
    expected = np.hstack([compute_regressor(blocks, name, times + at)[0] for name, at in responses])
    cosines = fft.dct(expected, axis=0)
    cosines[:7] = 0
    model = unmix.GroupICA().fit(BOLD)
    rows = [
        [name, *correlations(regressors, model.timecourses_).max(axis=1)]
        for name, regressors in [
            ("As it is", expected),
            ("High-passed like the run", fft.idct(cosines, axis=0)),
        ]
    ]
    print_table("The task", ["Regressor", *(f"{name} at {at} s" for name, at in responses)], rows)


def planted(seeds=range(1000, 1005)):
    run = RealRun()

    def found(seed, width, measure):
        rng = np.random.default_rng(seed)
        network, course = make_networks(run.mask, 1, rng, width), make_courses(156, 1, rng)
        model = unmix.GroupICA().fit(run.plus(0.015 * network * course.T / measure(course)))
        r = run.closest(network, model.components_img_)[0]
        return r.max(), correlations(course, model.timecourses_)[0, r.argmax()]

    def row(width, name, measure):
        maps, courses = np.transpose([found(seed, width, measure) for seed in seeds])
        return [name, width, *(f"{np.median(r):.2f} ({r.min():.2f})" for r in (maps, courses))]

    cases = [(2.5, "deviation", np.std), (1.5, "deviation", np.std), (2.5, "peak", lambda y: abs(y).max())]
    header = ["1.5% is the course's", "Blob's deviation, voxels", "Map: median r (least)", "Time course"]
    print_table("A planted network", header, (row(*case) for case in cases))


def write_subjects(run, folder, seed, strength, noise, count=20):
    """Eight networks, and the files of subjects that hold them, each slightly moved."""
    rng = np.random.default_rng(seed)
    networks, paths = make_networks(run.mask, 8, rng), [f"{folder}/{k}.nii.gz" for k in range(count)]
    for path in paths:
        own = ndimage.shift(networks, (*rng.integers(-1, 2, 3), 0), order=0)
        change = strength * own @ make_courses(156, 8, rng).T
        change += noise * rng.standard_normal(change.shape, np.float32)
        run.plus(change, shift=rng.integers(156)).to_filename(path)
    return networks, paths


def _group_row(run, networks, paths):
    from nilearn.decomposition import CanICA

    cells, seconds = [], []
    for model in (unmix.GroupICA(), unmix.GroupICA(20), CanICA(n_components=20, n_init=1, random_state=0)):
        seconds.append(once(model.fit, paths)[0])
        r = abs(run.closest(networks, model.components_img_)).max(axis=1)
        cells.append(f"{r.mean():.2f} ({r.min():.2f}) in {seconds[-1]:.1f} s")
    return [*cells, seconds[2] / seconds[1]]


def group(cases=((1001, 0.015, 0.01),)):
    def row(seed, strength, noise):
        with tempfile.TemporaryDirectory() as folder:
            cells = _group_row(run, *write_subjects(run, folder, seed, strength, noise))
        return [f"{strength:.1%}, {noise:.1%}", *cells]

    run, header = (
        RealRun(),
        ["Networks, noise", "`GroupICA()`", "`GroupICA(20)`", "CanICA, 20", "Speed at 20"],
    )
    print_table("20 subjects", header, (row(*case) for case in cases))


def n_findr(X, count):
    """Winter's N-FINDR, then non-negative least squares, brought to a sum of one."""
    centred = X - X.mean(axis=0)
    Y = np.column_stack([np.ones(len(X)), centred @ np.linalg.eigh(centred.T @ centred)[1][:, 1 - count :]])
    rows = np.random.default_rng(0).choice(len(X), count, replace=False)
    for k in list(range(count)) * 6:
        rows[k] = abs(Y @ np.linalg.pinv(Y[rows])[:, k]).argmax()
    Q, R = np.linalg.qr(X[rows].T)
    amounts = np.array([optimize.nnls(R, pixel)[0] for pixel in X @ Q])
    return X[rows], amounts


def _scores(X, spectra, abundances, peak_one=False):
    """The count of materials; r and angle of each, for `SimplexUnmixing` and N-FINDR; and their seconds."""
    model = unmix.SimplexUnmixing()
    seconds, own = once(model.fit_transform, X)
    peer_time, (pixels, amounts) = once(n_findr, X, len(spectra))
    amounts = amounts * pixels.max(axis=1) if peak_one else amounts
    peer = amounts / amounts.sum(axis=1, keepdims=True).clip(1e-12)
    scores = [
        score_scene(*found, spectra, abundances) for found in ((model.endmembers_, own), (pixels, peer))
    ]
    return model.n_components_, np.array(scores), (seconds, peer_time)


def jasper():
    scene = matlab.loadmat(DATA / "hyperspectral/jasper_ridge.mat")
    for _ in range(2):  # the first is a warm-up
        count, scores, seconds = _scores(scene["Y"].T.astype(float), scene["GT"], scene["A"].T, peak_one=True)
    rows = [
        [name, *(f"{r:.3f}, {angle:.1f}°" for r, angle in score.T), score[0].mean(), spent]
        for name, score, spent in zip(["`SimplexUnmixing`", "N-FINDR"], scores, seconds, strict=True)
    ]
    print_table(
        "Jasper Ridge", [f"{count} materials", "Tree", "Water", "Soil", "Road", "Mean r", "Seconds"], rows
    )


SCENES = {
    "3 materials": {"count": 3},
    "Mostly pure pixels": {"alpha": 0.2},
    "No abundance above 0.7": {"purest": 0.7},
    "The same, with shading of ±50%": {"purest": 0.7, "shading": 0.5},
    "Noise at 20 dB": {"snr": 20, "alpha": 0.5},
    "Spectra that vary by 2%": {"variability": 0.02, "alpha": 0.3, "snr": 40},
    "8 materials, shaded, at 40 dB": {"count": 8, "alpha": 0.5, "shading": 0.3, "snr": 40},
}


def scenes(seeds=range(1000, 1010)):
    def row(name, settings):
        counts, scores, _ = zip(*(_scores(*make_scene(seed, **settings)) for seed in seeds), strict=True)
        right = f"{counts.count(settings.get('count', 4))} of {len(seeds)}"
        return [name, right, *(f"{r:.3f}, {angle:.1f}°" for r, angle in np.mean(scores, axis=(0, 3)))]

    header = ["Scene", "Count is right", "`SimplexUnmixing`", "N-FINDR, told the count"]
    print_table("Made-up scenes", header, map(row, SCENES, SCENES.values()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    for table in [genes, robustica, task, planted, group, jasper, scenes]:
        if table.__name__ in (sys.argv[1:] or [table.__name__]) and (DATA.is_dir() or table is scenes):
            table()
