"""A study of 20 recordings: ``unmix clean`` beside a loop over MNE with Picard and ICLabel.

``python -m benchmarks.study [unmix|peer] [FOLDER]`` runs one side only, and keeps the study in FOLDER.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mne
import mne_bids
import numpy as np

from .harness import DATA, print_table

ORIGINALS = ("motor/S001R03.edf", "motor/S001R04.edf", "bci2000_64ch.edf")
N_RECORDINGS = 20


def make_study(root):
    """Each subject has one of the originals, started at another moment, with 2 µV of noise of its own."""
    rng = np.random.default_rng(0)
    for subject in range(N_RECORDINGS):
        raw = mne.io.read_raw(DATA / "eeg" / ORIGINALS[subject % len(ORIGINALS)], preload=True)
        mne.datasets.eegbci.standardize(raw)
        data = np.roll(raw.get_data(), rng.integers(raw.n_times), axis=1)
        made = mne.io.RawArray(data + rng.normal(0, 2e-6, data.shape), raw.info)
        made.info["line_freq"] = 60
        path = mne_bids.BIDSPath(f"{subject + 1:02}", task="motor", datatype="eeg", root=root)
        mne_bids.write_raw_bids(made.set_montage("spherical_1005"), path, format="EDF", allow_preload=True)


def picard_and_iclabel(path, output):
    """The recipe of mne-icalabel's manual, with Picard in the place of the slower extended Infomax."""
    from mne_icalabel import label_components

    raw = mne_bids.read_raw_bids(path).load_data().set_eeg_reference()
    filtered = raw.copy().filter(1, None)
    ica = mne.preprocessing.ICA(
        len(raw.ch_names) - 1, method="picard", fit_params={"ortho": False, "extended": True}, random_state=0
    )
    labels = label_components(filtered, ica.fit(filtered), "iclabel")["labels"]
    ica.apply(raw, exclude=[k for k, label in enumerate(labels) if label not in ("brain", "other")])
    raw.export(output, overwrite=True)


def peer_rows(root):
    """One subject of each original is timed, after the imports."""
    import mne_icalabel.iclabel  # noqa: F401
    import picard  # noqa: F401
    import torch  # noqa: F401

    seconds = []
    for path in sorted(mne_bids.find_matching_paths(root, extensions=".edf"), key=str)[: len(ORIGINALS)]:
        start = time.perf_counter()
        picard_and_iclabel(path, root.parent / "peer.edf")
        seconds.append(time.perf_counter() - start)
        yield f"MNE, Picard and ICLabel on sub-{path.subject}", seconds[-1]
    yield f"The same, scaled to {N_RECORDINGS} recordings", sum(np.resize(seconds, N_RECORDINGS))


def unmix_rows(root):
    """Whole processes, with their imports."""
    output = root.parent / "derivatives"
    for options, anew in (("", True), ("", False), ("--no-report", True), ("--jobs 1", True)):
        if anew:
            shutil.rmtree(output, ignore_errors=True)
        command, start = [sys.executable, "-m", "unmix", "clean", root, "-o", output], time.perf_counter()
        subprocess.run([*command, *options.split()], check=True, capture_output=True)
        name = f"`unmix clean {options}`".replace(" `", "`") if anew else "Again, with nothing left to do"
        yield name, time.perf_counter() - start


def main(side=None, folder=None):
    if not DATA.is_dir():
        return print("The real recordings are not at hand.")
    with tempfile.TemporaryDirectory() as temporary, mne.use_log_level("error"):
        root = Path(folder or temporary) / "bids"
        if not root.exists():
            make_study(root)
        for name, rows in (("unmix", unmix_rows), ("peer", peer_rows)):
            if side in (None, name):
                print_table(name, ["Work", "Seconds"], rows(root))


if __name__ == "__main__":
    main(*sys.argv[1:])
