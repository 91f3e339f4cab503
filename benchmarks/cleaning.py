"""Cleaning EEG and MEG: the brain that is lost, the artefacts that are left, and the time, beside peers.

Run as ``python -m benchmarks.cleaning [TABLE ...]``; by default all of ``TABLES``.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import edfio
import mne
import numpy as np
from scipy import stats

import unmix

from .cleaning_scores import LEFT, distortion, scores
from .harness import DATA, print_table, timed
from .simulated_eeg import TEN_TWENTY, eeg_info, meg_info, simulate

EEG = DATA / "eeg"
DENSE = ["eeglab_data.set", "bci2000_64ch.edf", "motor/S001R03.edf", "motor/S002R01.edf"]
DEVELOPMENT = [
    *DENSE,
    "arithmetic/Subject03_2.edf",
    "arithmetic/Subject05_2.edf",
    "neonatal_burst.edf",
    "emotiv_eye_state.csv",
    "openbci_blinks_jaw_alpha.txt",
    "muse_n170/run5.csv",
]
KEPT_ASIDE = [
    *(f"motor/S001R0{run}.edf" for run in (1, 2, 4)),
    "arithmetic/Subject00_2.edf",
    "epoc_ssvep.edf",
    *(f"muse_n170/run{run}.csv" for run in (1, 2, 3, 4, 6)),
]
TABLES_OF_EEG = {  # the rate, and the names if the file has none
    "emotiv_eye_state.csv": (128, None),
    "openbci_blinks_jaw_alpha.txt": (250, "Fp1 Fp2 C3 C4 P7 P8 O1 O2"),
}
BANDS = {"blinks": (1, 10), "saccades": (1, 10), "heart": (5, 40), "line": (45, 55), "muscle": (28, 45)}
MINUTES = 20

MNE_SCRIPT = """
import sys, mne
raw = mne.io.read_raw_edf(sys.argv[1], preload=True)
decim = -(-raw.get_data().size // 2**23)  # no more values than the sample that unmix fits
ica = mne.preprocessing.ICA(method="picard", rng=0).fit(raw.copy().filter(1, None), decim=decim)
ica.exclude = ica.find_bads_eog(raw, ch_name="Fpz.")[0]
ica.apply(raw).export(sys.argv[2], overwrite=True)
"""


def load(name):
    """The electrodes and leads under standard names, without the settling and the padding at the ends."""
    if Path(name).suffix in (".csv", ".txt"):
        table, (rate, names) = unmix.read(EEG / name), TABLES_OF_EEG.get(name, (256, None))
        info = mne.create_info(names.split() if names else table.channels, rate, "eeg")
        raw = mne.io.RawArray(1e-6 * table.data.T, info).crop(3 if names else 0)
    else:
        raw = mne.io.read_raw(EEG / name, preload=True)
    montage = mne.channels.make_standard_montage("standard_1005")
    spelling = {electrode.lower(): electrode for electrode in montage.ch_names}
    leads = {label: kind for label in raw.ch_names for kind in ("eog", "ecg") if kind in label.lower()}
    bare = {
        label: label.removeprefix("EEG ").removesuffix("-Ref").strip(".").lower() for label in raw.ch_names
    }
    electrodes = {label: spelling[word] for label, word in bare.items() if word in spelling}
    raw.pick([*electrodes, *leads]).rename_channels(electrodes).set_channel_types(leads)
    return raw.set_montage(montage).set_annotations(None).crop(0, raw.times[-1] - 2.5)


def ours(raw, **options):
    return unmix.clean(raw, diagnose=False, **options).to_mne()


def whole(raw):
    return ours(raw, subtract="whole", artifacts="eye,heart")


def gedai(raw):
    from gedai import Gedai

    mne.set_log_level("error")  # importing it turns the log on
    filtered, model = raw.copy().pick("eeg").filter(0.5, None), Gedai()
    model.fit_raw(filtered)
    return model.transform_raw(filtered)


def iclabel(raw):
    """Picard, less the components that ICLabel calls an artefact with a probability over 0.8."""
    from mne_icalabel import label_components

    filtered = raw.copy().pick("eeg").filter(1, None)
    extended = {"ortho": False, "extended": True}
    ica = mne.preprocessing.ICA(len(filtered.ch_names) - 1, method="picard", fit_params=extended, rng=0)
    found = label_components(filtered, ica.fit(filtered), "iclabel")
    artefacts = ~np.isin(found["labels"], ["brain", "other"]) & (found["y_pred_proba"] > 0.8)
    return ica.apply(raw.copy(), exclude=np.flatnonzero(artefacts).tolist())


PEERS = {"GEDAI": gedai, "Picard and ICLabel": iclabel}


def cells(values):
    return ["" if value is None else f"{value:.3f}" for value in values]


def quality():
    for title, names in (("Development", DEVELOPMENT), ("Kept aside", KEPT_ASIDE)):
        rows = ((f"`{name}`", *cells(scores(ours, load(name)))) for name in names)
        print_table(title, ["Recording", "Brain", *LEFT], rows)


def peers():
    methods = {"unmix": ours, "unmix, whole components": whole, **PEERS}
    raws = {name: load(name).set_eeg_reference() for name in DENSE}
    rows = (
        (f"`{name}`", method, *cells(scores(clean, raw)))
        for name, raw in raws.items()
        for method, clean in methods.items()
    )
    print_table("With an average reference", ["Recording", "Method", "Brain", *LEFT], rows)


def n170_figures():
    """Faces against houses at the ears, 211 ms after the picture, in the trials that had no blink."""
    runs, pictures = [], []
    for path in sorted(EEG.glob("muse_n170/run*.csv")):
        result, marks = unmix.clean(path, diagnose=False), np.loadtxt(path, delimiter=",", skiprows=1)[:, -1]
        onsets = 26 + np.flatnonzero(marks[26:-205])
        both = np.array([result.recording.data.T, result.data.T], float)
        filtered = mne.filter.filter_data(both, 256, 1, 30, method="iir")
        runs.append(filtered[..., onsets[:, None] + np.arange(-26, 205)])
        pictures.append(marks[onsets])
    trials, is_face = np.concatenate(runs, axis=2), np.concatenate(pictures) == 2
    blinked = np.ptp(trials, axis=3).max(axis=1) > 100
    rows = []
    for when, epochs, over in zip(("Before", "After"), trials, blinked, strict=True):
        heights = epochs[[0, 3], :, 26 + 54].mean(axis=0)
        chosen = (~blinked[0], np.ones_like(is_face))
        t = [stats.ttest_ind(heights[at & is_face], heights[at & ~is_face]).statistic for at in chosen]
        rows.append((when, *t, over.sum()))
    return rows


def n170():
    header = ["", "t, trials without a blink", "t, all trials", "Trials over 100 µV"]
    print_table("The N170 of a headband", header, n170_figures())


def simulated():
    layouts = {
        "EEG, 2 channels": eeg_info("Fp1 Fp2"),
        "EEG, 19 channels": eeg_info(TEN_TWENTY),
        "KIT MEG, 157": meg_info(DATA / "meg" / "kit_157ch.sqd"),
        "CTF MEG, 274": meg_info(DATA / "meg" / "ctf_comp_raw.fif"),
    }

    def row(name, info):
        truth = simulate(info, 120, seed=2028)
        brain, cleaned = distortion(ours, truth.raw(), truth.head, 4 * truth.unit)
        return name, *cells([brain, *(truth.left(cleaned, kind, *band) for kind, band in BANDS.items())])

    print_table("Simulated", ["Sensors", "Brain", *LEFT], (row(*layout) for layout in layouts.items()))


def speed():
    raws = {name: load(name).set_eeg_reference() for name in DENSE}
    for clean in (ours, *PEERS.values()):
        clean(raws[DENSE[0]].copy().crop(0, 30))

    def row(name, raw):
        own = timed(ours, raw, warm_up=False)[0]
        others = [timed(clean, raw, repeats=1, warm_up=False)[0] for clean in PEERS.values()]
        return f"`{name}`", own, *others, *(own / seconds for seconds in others)

    header = ["Recording", "unmix, s", *(f"{peer}, s" for peer in PEERS), *(f"Over {peer}" for peer in PEERS)]
    print_table("Speed", header, (row(*item) for item in raws.items()))


def write_long_edf(path):
    """The two minutes of real EEG, over and over. Sensor noise of 2 µV makes every sample a new one."""
    rng, signals = np.random.default_rng(0), []
    for short in edfio.read_edf(DATA / "eeg" / "bci2000_64ch.edf").signals:
        rate = short.sampling_frequency
        data = np.resize(short.data, round(60 * MINUTES * rate)) + rng.normal(
            0, 2, round(60 * MINUTES * rate)
        )
        signals.append(edfio.EdfSignal(data, rate, label=short.label, physical_dimension="uV"))
    edfio.Edf(signals).write(path)


def write_model_edf(path):
    """Laplace sources and a random mixing, at 256 Hz: no artefacts, and the easiest case for Picard."""
    rng, labels = np.random.default_rng(1), edfio.read_edf(DATA / "eeg" / "bci2000_64ch.edf").labels
    X = 3 * rng.normal(size=(64, 64)) @ rng.laplace(size=(64, 60 * MINUTES * 256))
    signals = [
        edfio.EdfSignal(x, 256, label=name, physical_dimension="uV")
        for x, name in zip(X, labels, strict=True)
    ]
    edfio.Edf(signals).write(path)


def command():
    def run(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    def row(name, write, folder):
        source, output = folder / "long.edf", folder / "clean.edf"
        write(source)
        own = ["-m", "unmix", "clean", source, "-o", output, "--overwrite"]
        commands = [own, [*own, "--no-report"], ["-c", MNE_SCRIPT, source, output]]
        return name, *(timed(run, *arguments, repeats=1, warm_up=False)[0] for arguments in commands)

    with tempfile.TemporaryDirectory() as folder:
        files = {"Real": write_long_edf, "Model": write_model_edf}
        header = ["File", "`unmix clean`, s", "With `--no-report`, s", "MNE with Picard, s"]
        rows = (row(*file, Path(folder)) for file in files.items())
        print_table(f"The whole command: 64 channels, {MINUTES} minutes", header, rows)


TABLES = {table.__name__: table for table in (quality, peers, n170, simulated, speed, command)}


def main(tables):
    if not DATA.is_dir():
        print("The real recordings are not at hand, so there is nothing to clean.")
        return
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    for name in tables:
        TABLES[name]()


if __name__ == "__main__":
    main(sys.argv[1:] or TABLES)
