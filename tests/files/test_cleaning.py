"""Cleaning takes the artefacts out, and leaves everything else in the file as it was."""

import csv
import re
import shutil
import sys
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas
import pytest
import scipy.io
import wfdb
from scipy import signal
from threadpoolctl import threadpool_limits

import unmix
from unmix.eeg._beats import label_beating
from unmix.io._read import as_recording

QUICK = "--no-report"


def clean(recording, remove=None, **options):
    return unmix.clean(recording, remove, diagnose=False, **options)


def centred(data):
    return data - data.mean(axis=1, keepdims=True)


def write_edf(raw, path, offset=0, extra=(), **ranges):
    file, make = (edfio.Bdf, edfio.BdfSignal) if path.endswith("bdf") else (edfio.Edf, edfio.EdfSignal)
    signals = [
        make(data * 1e6 + offset * (j - 7), 200, label=name, physical_dimension="uV", **ranges)
        for j, (name, data) in enumerate(zip(raw.ch_names, raw.get_data(), strict=True))
    ]
    file([*signals, *extra], annotations=[edfio.EdfAnnotation(2.5, 1, "task")]).write(path)


@pytest.mark.parametrize("leads", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_eyes_and_heart_go_and_the_brain_stays(make_eeg, leads, seed):
    raw, brain = make_eeg(heart=True, leads=leads, seed=seed)
    original = raw.get_data()
    result = clean(raw)
    assert sorted(result.labels[k].kind for k in result.removed) == ["eye", "heart"]
    assert ("EOG" in repr(result) and "ECG" in repr(result)) == leads
    cleaned = result.to_mne().get_data()
    X, artefacts = centred(original[:16]).T, centred(original[:16] - brain).T
    unavoidable = artefacts - X @ np.linalg.lstsq(X, artefacts)[0]  # by a filter that knew the truth
    assert centred(cleaned[:16] - brain).std() < 1.5 * unavoidable.std()
    np.testing.assert_array_equal(cleaned[16:], original[16:])
    np.testing.assert_array_equal(raw.get_data(), original)
    np.testing.assert_array_equal(result.data[:, :16], cleaned[:16].T)


@pytest.mark.parametrize("leads", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_removed_where_there_is_no_artefact(make_eeg, leads, seed):
    assert clean(make_eeg(blinks=False, leads=leads, seed=seed)[0]).removed == []


def test_a_heart_is_found_in_a_long_recording():
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(60_000, 2))
    sources[np.cumsum(rng.integers(78, 84, 715)), 1] += 25
    labels = [label_beating(source, 100, whole=True) for source in sources.T]
    assert labels[0] is None
    assert labels[1].reason == "715 sharp and steady beats, 75 a minute"


def test_bad_channels_and_stretches_are_kept_from_the_fit(make_eeg):
    raw, _ = make_eeg()
    raw.info["bads"] = ["Cz"]
    raw.annotations.append(10, 5, "BAD_movement")
    expected = clean(raw).model.components_
    raw[:, 2100:2900], raw["Cz", :] = np.nan, 1.0
    result = clean(raw)
    np.testing.assert_array_equal(result.model.components_, expected)
    cleaned = result.to_mne()
    assert (cleaned.get_data("Cz") == 1).all()
    np.testing.assert_array_equal(np.isnan(cleaned.get_data()), np.isnan(raw.get_data()))


def test_an_empty_lead_does_not_keep_the_eeg_from_being_cleaned(make_eeg):
    raw, _ = make_eeg(leads=True)
    raw.annotations.append(10, 1, "BAD_movement")  # so that the recording is cleaned chunk by chunk
    raw["ECG", :] = 0.0
    expected = clean(raw).to_mne().get_data("eeg")
    assert (expected - raw.get_data("eeg")).std() > 1e-6
    raw["ECG", :] = np.nan
    np.testing.assert_allclose(clean(raw).to_mne().get_data("eeg"), expected, atol=1e-9)


def test_a_gap_in_a_lead_is_no_gap_in_the_cleaning(make_eeg):
    raw, _ = make_eeg(leads=True)
    raw.annotations.append(10, 20, "BAD_lead")
    expected, rows = clean(raw).to_mne().get_data("eeg"), slice(*raw.time_as_index([11, 29]))
    raw["ECG", rows] = np.nan
    error, change = (
        X[:, rows] - expected[:, rows] for X in (clean(raw).to_mne().get_data("eeg"), raw.get_data("eeg"))
    )
    assert error.std() < 0.3 * change.std()


def test_the_number_of_threads_changes_nothing(make_eeg):
    raw, results = make_eeg(heart=True, leads=True)[0], []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            results.append(clean(raw).to_mne().get_data())
    assert np.array_equal(*results)


def test_epochs(make_eeg):
    raw, brain = make_eeg()
    cleaned = clean(mne.make_fixed_length_epochs(raw, 4)).to_mne()
    assert centred(np.hstack(cleaned.get_data()) - brain).std() < 0.2 * centred(raw.get_data() - brain).std()


def test_rounding_after_an_average_reference_makes_no_component(make_eeg):
    write_edf(make_eeg()[0].set_eeg_reference(), "x.edf", physical_range=(-3000, 3000))
    result = clean("x.edf")
    assert (result.model.n_components_, len(result.removed)) == (15, 1)


@pytest.mark.parametrize("name", ["x.edf", "x.bdf"])
def test_edf_keeps_its_header_means_and_other_channels(run, make_eeg, name):
    make, read = (edfio.BdfSignal, edfio.read_bdf) if "bdf" in name else (edfio.EdfSignal, edfio.read_edf)
    extra = [make(np.arange(600.0) % 9, 10, label="Resp"), make(np.arange(12000.0) % 2, 200, label="Status")]
    reach = 2e5 if "bdf" in name else 2e3
    write_edf(make_eeg()[0], name, reach / 10, extra, physical_range=(-reach, reach))
    assert len(run("clean", name, "-o", f"c{name}", "--subtract", "whole", QUICK)["removed"]) == 1
    before, after = read(name), read(f"c{name}")
    assert after.annotations == before.annotations
    header = slice(before.bytes_in_header_record)
    assert Path(f"c{name}").read_bytes()[header] == Path(name).read_bytes()[header]
    for old, new in zip(before.signals, after.signals, strict=True):
        assert new.data.mean() == pytest.approx(old.data.mean(), abs=1e-4)
        assert old.label not in ("Resp", "Status") or (new.digital == old.digital).all()
    assert np.ptp(after.signals[0].data) < np.ptp(before.signals[0].data) / 2
    run("clean", name, "-o", f"same{name}", "--remove", "none", QUICK)
    assert Path(f"same{name}").read_bytes() == Path(name).read_bytes()


def save_as(raw, name):
    """Save so tightly that a larger value would not fit."""
    data = raw.get_data() * 1e6
    if name.endswith(".edf"):
        write_edf(raw, name)
    elif name.endswith(".hea"):
        gains = {
            "adc_gain": (2000 / abs(data).max(axis=1)).tolist(),
            "baseline": [0] * 16,
            "fmt": ["212"] * 16,
        }
        wfdb.wrsamp("x", 200, ["uV"] * 16, raw.ch_names, data.T, comments=["age: 40"], **gains)
    elif name.endswith(".vhdr"):
        import pybv

        steps = abs(data).max(axis=1) / 32000
        options = {"fname_base": "x", "folder_out": ".", "resolution": steps, "fmt": "binary_int16"}
        pybv.write_brainvision(data=data / 1e6, sfreq=200, ch_names=raw.ch_names, **options)
    elif name.endswith(".csv"):
        np.savetxt(name, np.c_[raw.times, data.T], delimiter=";", header=";".join(["time", *raw.ch_names]))
    else:
        raw.save(name) if name.endswith(".fif") else raw.export(name)


@pytest.mark.parametrize("name", ["x.edf", "x.hea", "x.vhdr", "x.set", "x_raw.fif", "x.csv"])
def test_every_format_holds_the_cleaned_values_without_clipping(make_eeg, name):
    save_as(make_eeg()[0], name)
    original = unmix.read(name)
    result = clean(original, [0])
    result.model.mixing_ *= 4  # so that the result lies far outside the stored range
    assert abs(result.data).max() > 2 * abs(original.data).max()
    result.save(f"out/c{name}")
    cleaned = unmix.read(f"out/c{name}")
    assert abs(cleaned.data - result.data).max() < 1e-3 * abs(result.data).max()
    for field in ("format", "channels", "types", "rate", "annotations"):
        assert getattr(cleaned, field) == getattr(original, field)


def test_fif_keeps_positions_bad_channels_and_first_sample(run, make_eeg):
    raw = make_eeg(leads=True)[0].set_montage("spherical_1005").crop(1)
    raw.info["bads"] = ["Cz"]
    raw.save("x_raw.fif")
    run("clean", "x_raw.fif", "-o", "c_raw.fif", QUICK)
    before, after = mne.io.read_raw("x_raw.fif"), mne.io.read_raw("c_raw.fif")
    assert mne.utils.object_diff(after.info["chs"], before.info["chs"]) == ""
    assert (after.info["bads"], after.first_samp) == (["Cz"], 200)
    np.testing.assert_array_equal(after.annotations.onset, before.annotations.onset)
    untouched = ["Cz", "EOG", "ECG", "Status"]
    np.testing.assert_array_equal(after.get_data(untouched), before.get_data(untouched))


def test_edf_can_become_fif(run, make_eeg):
    write_edf(make_eeg()[0], "x.edf")
    run("clean", "x.edf", "-o", "c_raw.fif", QUICK)
    cleaned = mne.io.read_raw("c_raw.fif")
    assert pytest.approx(clean("x.edf").data, abs=1e-10) == cleaned.get_data().T
    assert list(cleaned.annotations.description) == ["task"]


def test_mistakes_are_named(refused, make_eeg):
    write_edf(make_eeg()[0], "x.edf")
    assert "is an input" in refused("clean", "x.edf", "-o", "x.edf", "--overwrite")
    assert "Name it c.edf, or c_raw.fif" in refused("clean", "x.edf", "-o", "c.set")
    assert "from 0 to 15, so [0, 16]" in refused("clean", "x.edf", "-o", "c.edf", "--remove", "0,16")
    assert "not linear" in refused("clean", "x.edf", "-o", "c.edf", "-m", "iva")


@pytest.mark.parametrize(
    ("name", "part"),
    [("x.edf", "x.edf"), ("x_raw.fif", "x_raw.fif"), ("x.vhdr", "x.eeg"), ("x.hea", "x.dat")],
)
def test_truncated_and_missing_files_are_named(refused, make_eeg, name, part):
    save_as(make_eeg()[0], name)
    Path(part).write_bytes(Path(part).read_bytes()[:200_001])
    message = refused("clean", name, "-o", f"c{name}")
    assert part in message
    assert "truncated" in message
    Path(part).unlink()
    assert part in refused("clean", name, "-o", f"c{name}")


@pytest.mark.parametrize(
    ("name", "frontal", "occipital", "height", "r"),
    [("eeglab_data.set", "FPz", "Oz", 15e-6, 0.998), ("bci2000_64ch.edf", "Fpz.", "Oz..", 50e-6, 0.97)],
)
def test_real_blinks(run, recordings, name, frontal, occipital, height, r):
    run("clean", recordings / "eeg" / name, "-o", name, "--artifacts", "eye", QUICK)
    raws = [mne.io.read_raw(path) for path in (recordings / "eeg" / name, name)]
    before, after = (mne.filter.filter_data(raw.get_data(frontal)[0], 128, 1, 10) for raw in raws)
    assert abs(after[signal.find_peaks(before, height=1e-4, distance=64)[0]].mean()) < height
    assert np.corrcoef(*(raw.get_data(occipital) for raw in raws))[0, 1] > r
    assert raws[0].annotations == raws[1].annotations
    assert mne.utils.object_diff(raws[0].info["chs"], raws[1].info["chs"]) == ""


def test_real_blink_component(recordings):
    found = unmix.separate(unmix.read(recordings / "eeg/eeglab_data.set"))
    blink = max((label.score, k) for k, label in enumerate(found.labels) if label and label.kind == "eye")[1]
    difference = np.subtract(*(found.samples[:, found.channels.index(name)] for name in ("FPz", "EOG1")))
    assert abs(np.corrcoef(found.model.transform(found.samples)[:, blink], difference)[0, 1]) > 0.94


def test_real_eeglab_keeps_its_fields_and_names_its_missing_companion(refused, recordings):
    path = recordings / "eeg/eeglab_data.set"
    clean(path, [0], parameters={"n_components": 3}).save("c.set")
    before, after = (scipy.io.loadmat(file, simplify_cells=True, mat_dtype=True) for file in (path, "c.set"))
    for field in ("event", "urevent", "chanlocs"):
        assert mne.utils.object_diff(*(fields.get("EEG", fields)[field] for fields in (before, after))) == ""
    shutil.copy(path, "alone.set")
    assert "eeglab_data.fdt is missing" in refused("clean", "alone.set", "-o", "d.set")


@pytest.mark.parametrize(
    ("name", "output", "n_signals"),
    [
        ("eeg/brainvision/test.vhdr", "c.vhdr", 26),
        ("eeg/biosemi_72ch.bdf", "c.bdf", 64),
        ("meg/ctf_comp_raw.fif", "c_raw.fif", 274),
        ("meg/kit_157ch.sqd", "c_raw.fif", 157),
    ],
)
def test_real_formats(recordings, name, output, n_signals):
    result = clean(recordings / name, [0], parameters={"n_components": 3})
    result.save(output)
    before, after = mne.io.read_raw(recordings / name), mne.io.read_raw(output)
    assert (after.ch_names, after.get_channel_types()) == (before.ch_names, before.get_channel_types())
    assert after.annotations == before.annotations
    change = abs(after.get_data() - before.get_data()).max(axis=1) / (
        np.ptp(before.get_data(), axis=1) + 1e-30
    )
    assert {before.ch_names[j] for j in np.flatnonzero(change > 1e-6)} == set(result.channels)
    assert len(result.channels) >= n_signals


def test_a_format_that_cannot_be_written_is_refused_with_an_offer(refused, recordings):
    assert "c_raw.fif to get FIF" in refused("clean", recordings / "meg/kit_157ch.sqd", "-o", "c.sqd")


def test_real_ecg_has_its_rank_and_keeps_its_heart(recordings):
    path = recordings / "ecg/s0010_re"
    result = clean(unmix.read(path, channels=range(12)))
    assert (result.model.n_components_, result.removed) == (8, [])
    result.save("c.hea")
    before, after = (wfdb.read_record(name, layout="uniform").to_legacy_record() for name in (path, "c"))
    np.testing.assert_array_equal(after.p_signal, before.p_signal)
    assert (after.sig_name, after.comments) == (before.sig_name, before.comments)


@pytest.mark.parametrize("name", ["x-epo.fif", "x.set"])
def test_files_of_epochs(run, make_eeg, name):
    epochs = mne.make_fixed_length_epochs(make_eeg()[0], 4, preload=True)
    epochs.save(name) if name.endswith(".fif") else epochs.export(name)
    assert len(run("clean", name, "-o", f"c{name}", QUICK)["removed"]) == 1
    cleaned = (mne.read_epochs if name.endswith(".fif") else mne.read_epochs_eeglab)(f"c{name}")
    assert pytest.approx(clean(name).data, abs=1e-10) == np.hstack(cleaned.get_data()).T


def test_brainvision_cut_between_two_samples_is_noticed_by_its_markers(refused, make_eeg):
    make_eeg()[0].export("x.vhdr")
    Path("x.eeg").write_bytes(Path("x.eeg").read_bytes()[: 64 * 1000])
    assert "x.eeg is truncated" in refused("clean", "x.vhdr", "-o", "c.vhdr")


def test_a_real_heartbeat_is_found_in_real_eeg_without_leads_and_then_nothing_more(recordings):
    raw = mne.io.read_raw(recordings / "eeg/eeglab_data.set", preload=True).drop_channels(["EOG1", "EOG2"])
    lead = unmix.read(recordings / "ecg/s0010_re").data[:, 9]
    beat = np.resize(signal.resample_poly(lead - lead.mean(), 16, 125), raw.n_times)
    sideways = np.array([channel["loc"][0] for channel in raw.info["chs"]])
    raw[:, :] = raw.get_data() + 3e-5 * np.outer(sideways / sideways.max(), beat / abs(beat).max())
    result = clean(raw)
    assert sorted(result.labels[k].kind for k in result.removed) == ["eye", "heart"]
    assert clean(result.to_mne()).removed == []


def test_a_long_recording_at_a_high_rate_is_cleaned(make_eeg):
    raw, brain = make_eeg(rate=4200)
    result = clean(raw, artifacts="eye")  # at this rate the made-up brain is as white as muscle
    assert centred(result.data.T - brain).std() < 0.1 * centred(raw.get_data() - brain).std()


def test_fif_takes_no_channel_that_it_would_thin_and_keeps_ignored_ones(run, refused, make_eeg):
    write_edf(make_eeg()[0], "fast.edf", extra=[edfio.EdfSignal(np.arange(24000.0) % 9, 400, label="Snore")])
    assert "lose samples of 'Snore'" in refused("clean", "fast.edf", "-o", "c_raw.fif")
    write_edf(make_eeg()[0], "x.edf")
    run("clean", "x.edf", "-o", "c_raw.fif", "--ignore", "Cz", QUICK)
    assert set(mne.io.read_raw("c_raw.fif").get_channel_types()) == {"eeg"}


@pytest.mark.parametrize("unit", ["counts", "µV"])
def test_electrodes_are_eeg_in_any_unit(make_eeg, unit):
    write_edf(make_eeg()[0], "x.edf")
    Path("x.edf").write_bytes(Path("x.edf").read_bytes().replace(b"uV".ljust(8), unit.encode().ljust(8)))
    assert len(clean("x.edf").removed) == 1


def test_replacing_a_result_leaves_no_report_of_the_old_one(run, refused, make_eeg):
    write_edf(make_eeg()[0], "x.edf")
    assert "is a folder" in refused("clean", "x.edf", "-o", ".")
    run("clean", "x.edf", "-o", "c.edf", QUICK)
    Path("c.report.html").write_text("<title>unmix: x.edf</title>")
    run("clean", "x.edf", "-o", "c.edf", "--remove", "none", "--overwrite", QUICK)
    assert not Path("c.report.html").exists()


def test_a_table_of_eeg_is_known_by_its_names(make_eeg):
    frame = make_eeg()[0].to_data_frame()
    assert len(clean(frame, rate=200).removed) == 1
    frame.to_csv("eeg.csv", index=False)
    assert unmix.separate(unmix.read("eeg.csv")).positions.shape == (16, 2)
    frame.iloc[:2000, 1:7].to_csv("features.csv", index=False, header=[f"F{j}" for j in range(1, 7)])
    assert unmix.separate(unmix.read("features.csv")).positions is None


@pytest.mark.parametrize("method", ["ica", "noisy"])
def test_a_frame_is_cleaned_as_its_model_would_without_its_clock_or_the_eeg_extra(monkeypatch, method):
    monkeypatch.setitem(sys.modules, "mne", None)
    X = unmix.datasets.make_mixture("bbcceb", 2000, random_state=0).X
    frame = pandas.DataFrame(X, columns=["F1", "F2", "F3", "F4", "F5", "price"])
    result = clean(frame.assign(time=np.arange(2000) / 50), [0], method=method)
    assert (result.channels, result.recording.rate) == (list(frame), 50)
    assert result.data == pytest.approx(result.model.remove(X, [0]))


def test_names_overrule_the_types_of_mne_only_where_they_are_unmistakable(mixture):
    names = ["Temporal L", "Legend", "V1", "Accumbens", "EOG left", "Temp"]
    raw = mne.io.RawArray(np.tile(mixture.X, 2).T, mne.create_info(names, 100, "eeg"))
    assert as_recording(raw).types == ["eeg"] * 4 + ["eog"]


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), (",", ",")])
def test_percent_and_currency_signs_stay_with_their_columns(tmp_path, separator, mark):
    X = np.random.default_rng(0).laplace(size=(300, 4)).round(2)
    with (tmp_path / "x.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[t, f"{a}%", f"${b}", f"{c} €", d] for t, (a, b, c, d) in enumerate(X)]
        cells = [[str(cell).replace(".", mark) for cell in row] for row in rows]
        csv.writer(file, delimiter=separator).writerows([["time", *"abcd"], *cells])
    cleaning = clean(tmp_path / "x.csv", remove=[0])
    cleaning.save(tmp_path / "c.csv")
    with (tmp_path / "c.csv").open(encoding="utf-8") as file:
        for row in list(csv.reader(file, delimiter=separator))[1:]:
            assert [re.sub(r"[-\d.,e]+", "#", cell) for cell in row] == ["#", "#%", "$#", "# €", "#"]
    np.testing.assert_allclose(unmix.read(tmp_path / "c.csv").data, cleaning.data)
