"""Each artefact goes, and the brain stays: on simulated heads, where both are known, and on real ones."""

from functools import cache

import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

import unmix
from benchmarks import cleaning_scores
from benchmarks.cleaning import BANDS, load, n170_figures, ours
from benchmarks.cleaning_scores import band
from benchmarks.simulated_eeg import TEN_TWENTY, bump, eeg_info, repeated, simulate
from unmix.eeg._signals import Signals, istft, padding_for, stft

RATE, SECONDS = 200, 60
TIME = np.arange(RATE * SECONDS) / RATE
EIGHT = "Fp1 Fp2 C3 C4 P7 P8 O1 O2"
MOST_LEFT = {"blinks": 0.1, "saccades": 0.25, "heart": 0.35, "line": 0.3, "muscle": 0.5}


@cache
def head(names=TEN_TWENTY, seed=0):
    return simulate(eeg_info(names, RATE), SECONDS, seed)


def clean(raw, **options):
    return unmix.clean(raw, diagnose=False, **options)


def plus(truth, added, *kinds):
    """The brain, these artefacts, and something more."""
    return mne.io.RawArray(truth.brain + added + sum(truth.artefacts[kind] for kind in kinds), truth.info)


def with_lead(raw, lead):
    info = mne.create_info(["EOG"], RATE, "eog")
    return raw.add_channels([mne.io.RawArray([lead], info)], force_update_info=True)


def numbered(raw):
    return mne.io.RawArray(raw.get_data(), mne.create_info(len(raw.ch_names), RATE, "eeg"))


def left(truth, cleaned, kind):
    return truth.left(cleaned, kind, *BANDS[kind])


def helmet(count=40):
    """Sensors on a spiral, which point away from the centre."""
    info, k = mne.create_info([f"MEG {j}" for j in range(count)], RATE, "mag"), np.arange(count)
    up = 1 - 1.1 * (k + 0.5) / count
    normals = np.c_[np.sqrt(1 - up**2) * np.sin(2.4 * k), np.sqrt(1 - up**2) * np.cos(2.4 * k), up]
    for channel, normal in zip(info["chs"], normals, strict=True):
        channel["loc"] = np.r_[0.11 * normal, np.linalg.svd([normal])[2][1:].ravel(), normal]
    return info


@pytest.mark.parametrize(
    ("layout", "absent"),
    # With a few channels and no lead, the edges of frequent saccades can hide the heartbeats.
    [("Fp1 Fp2", "saccades"), ("AF7 AF8 TP9 TP10", "heart"), (EIGHT, ""), (TEN_TWENTY, ""), ("MEG", "")],
)
def test_every_class_goes_and_evoked_responses_stay(layout, absent):
    truth = simulate(helmet(), SECONDS, 1) if layout == "MEG" else head(layout, 1)
    kinds = [kind for kind in BANDS if kind != absent]
    brain, cleaned = cleaning_scores.distortion(ours, truth.raw(*kinds), truth.head, 4 * truth.unit)
    assert brain < 0.1
    assert {kind: share for kind in kinds if (share := left(truth, cleaned, kind)) > MOST_LEFT[kind]} == {}


@pytest.mark.parametrize("names", ["Fp1 Fp2", "Fp1 Cz O1", TEN_TWENTY])
def test_a_clean_recording_stays_as_it_is(names):
    truth = head(names)
    result = clean(plus(truth, 0))
    assert (result.removed, result.bad_channels) == ([], {})
    assert (result.data.T - truth.brain).std() < 0.01 * truth.brain.std()
    assert "Looked for and not found: eyes, heart, muscle" in repr(result)


@pytest.mark.parametrize("reference", ["average", ["Cz"]])
def test_the_reference_is_kept(reference):
    truth = head()
    raw = truth.raw("blinks", "line").set_eeg_reference(reference)
    cleaned, brain = ours(raw).get_data(), plus(truth, 0).set_eeg_reference(reference).get_data()
    artefacts = raw.get_data() - brain
    assert abs(np.vdot(cleaned - brain, artefacts)) < 0.1 * np.vdot(artefacts, artefacts)
    zero = cleaned.mean(axis=0) if reference == "average" else cleaned[raw.ch_names.index("Cz")]
    assert abs(zero).max() < 1e-10


def brain_events():
    """What looks like an artefact and is none: where it lies, how wide, and its course in µV."""
    rng = np.random.default_rng(0)
    rare, on = np.cumsum(rng.uniform(4, 10, 15)), np.clip(np.minimum(TIME - 20, 40 - TIME), 0, 1)
    paced = np.cumsum(rng.normal(0.9, 0.05, 70))

    def at(times, wave):
        return repeated(times, 1, wave, len(TIME), RATE)

    spike_waves = at(np.arange(20, 40, 1 / 3), lambda t: -200 * bump(t, 0.015) - 180 * bump(t - 0.15, 0.06))
    return {
        "K-complexes": (
            [0, 0.6, 0.8],
            1,
            at(rare, lambda t: 110 * bump(t - 0.35, 0.2) - 150 * bump(t, 0.12)),
        ),
        "slow waves": ([0, 0.8, 0.6], 1, 90 * on * np.sin(5 * TIME + 3 * np.sin(0.3 * TIME))),
        "spindles": ([0, 0.7, 0.7], 0.8, at(rare, lambda t: 40 * bump(t, 0.35) * np.sin(2 * np.pi * 13 * t))),
        "frontal alpha": ([0, 1, 0], 0.5, at(rare, lambda t: 40 * bump(t, 0.6) * np.sin(2 * np.pi * 10 * t))),
        "absence": ([0, 0.8, 0.6], 0.9, on * spike_waves),
        "frontal seizure": ([0, 1, 0.3], 0.5, 120 * on * np.sin(2 * np.pi * (5 - 0.02 * TIME) * TIME)),
        "discharges": (
            [0, 0.5, 0.8],
            1.3,
            at(paced, lambda t: 40 * bump(t - 0.12, 0.07) - 100 * bump(t, 0.025)),
        ),
        "steady response": ([-0.7, 0, 0.7], 0.6, at(np.arange(0.5, 60), lambda t: 40 * bump(t, 0.015))),
        "40 Hz response": ([0, 0.3, 1], 0.8, 5 * np.sin(2 * np.pi * 40 * TIME) * (np.sin(TIME) > 0.3)),
    }


@pytest.mark.parametrize("name", brain_events())
def test_the_brains_own_events_stay(name):
    truth, (direction, width, course) = head(seed=2), brain_events()[name]
    events = 1e-6 * np.outer(truth.head.near(np.array(direction), width), course)
    asleep = (name == "slow waves") * (abs(TIME - 30) < 11) * truth.artefacts["blinks"]
    cleaned = clean(plus(truth, events - asleep, "blinks")).data.T
    assert np.vdot(cleaned - truth.brain, events) / np.vdot(events, events) > 0.9
    assert left(truth, cleaned - events, "blinks") < 0.25


def k_complexes(truth, times):
    """Their course, and the channels. The positive wave is small, so that they are much like blinks."""
    course = repeated(times, 1e-6, lambda t: 70 * bump(t - 0.35, 0.2) - 150 * bump(t, 0.12), len(TIME), RATE)
    return course, np.outer(truth.head.near(np.array([0, 0.7, 0.7]), 1), course)


@pytest.mark.parametrize("names", ["F3 F4 C3 C4 O1 O2", "Fz Cz Pz", "Fz C3 Cz C4 Pz PO7 Oz PO8"])
@pytest.mark.parametrize("gain_of_lead", [0, 0.7])
def test_a_cap_without_the_forehead_keeps_its_k_complexes(names, gain_of_lead):
    truth, rng = head(names), np.random.default_rng(0)
    course, events = k_complexes(truth, np.cumsum(rng.uniform(4, 10, 15)))
    raw = with_lead(plus(truth, events), gain_of_lead * course + rng.normal(0, 8e-6, len(TIME)))
    assert np.vdot(clean(raw).data.T[:-1] - truth.brain, events) > 0.9 * np.vdot(events, events)


@pytest.mark.parametrize("names", ["F3 F4 C3 C4 O1 O2", "AF7 AF8 TP9 TP10"])
def test_the_blinks_of_the_evening_go_and_the_k_complexes_of_the_night_stay(names):
    truth, times = head(names, 1), np.array([39, 43, 46.5, 51, 55])
    events, blinks = k_complexes(truth, times)[1], truth.artefacts["blinks"] * (TIME < 35)
    error = clean(plus(truth, events + blinks)).data.T - truth.brain
    shares = [np.vdot(error, part) / np.vdot(part, part) for part in (events, blinks)]
    assert shares == pytest.approx([1, 0], abs=0.1)


@pytest.mark.parametrize("names", ["F3 F4 C3 C4 O1 O2", "Fz Cz Pz"])
def test_real_blinks_go_from_a_cap_without_the_forehead(recordings, names):
    raw = load("motor/S002R01.edf")
    times, few = cleaning_scores.blink_times(raw)[1], raw.pick(names.split())
    before, after = (band(X[0], 160, 1, 10)[times].mean() for X in (few.get_data(), clean(few).data.T))
    assert abs(after) < 0.5 * before  # they stand only eight times above the brain there


@pytest.mark.parametrize("fault", ["hum", "outlier", "numbered", "clipping"])
def test_nothing_hides_the_blinks(fault):
    truth = head(seed=3)
    raw = plus(truth, 40 * truth.artefacts["line"] * (fault == "hum"), "blinks")
    if fault == "outlier":
        raw[:, 5000] = 0.3
    elif fault == "clipping":
        raw[:, :] = raw.get_data().clip(-1e-4, 1e-4)
    cleaned = clean(numbered(raw) if fault == "numbered" else raw).data.T
    f3 = raw.ch_names.index("F3")
    error, blinks = (band(X[f3], RATE, 1, 10) for X in (cleaned - truth.brain, truth.artefacts["blinks"]))
    assert abs(error @ blinks) < 0.15 * blinks @ blinks


@pytest.mark.parametrize("pace", [0.6, 4])
def test_saccades_go_from_a_cap_without_temples_that_has_a_lead(pace):
    truth, rng = head("Fpz F3 Fz F4 FC5 FC6 T7 C3 Cz C4 T8 P3 Pz P4 O1 O2"), np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.5, 1.5, 200) * pace)
    gaze = (rng.uniform(30e-6, 90e-6, 201) * (-1) ** np.arange(201))[np.searchsorted(times, TIME)]
    gaze, pattern = ndimage.uniform_filter1d(gaze, 8), truth.head.eyes([1, 0, 0])
    saccades = np.outer(0.3 * pattern, gaze)
    lead = gaze + 0.5 * truth.brain[3] + rng.normal(0, 2e-6, len(gaze))
    raw = with_lead(plus(truth, saccades, "blinks"), lead)
    error, saccades = (band(X, RATE, 1, 10) for X in (clean(raw).data.T[:-1] - truth.brain, saccades))
    assert abs(np.vdot(error, saccades)) < 0.25 * np.vdot(saccades, saccades)


def test_one_electrodes_drift_reaches_no_other():
    truth = head()
    drift = np.outer(np.eye(19)[0], np.linspace(-1e-3, 1e-3, len(TIME)))
    error = clean(plus(truth, drift, "blinks")).data.T - truth.brain - drift
    assert np.ptp(error.reshape(19, 30, -1).mean(axis=2), axis=1).max() < 2e-5


def test_a_pop_and_an_outlier_are_repaired_in_their_own_channels():
    truth, faults = head(), np.zeros((19, len(TIME)))
    faults[8, 4000:] = 3e-4 * np.exp(-TIME[:-4000] / 0.3)
    faults[14, 9000] = -2e-3
    result = clean(plus(truth, faults))
    assert "in 'C3', 'Pz'" in repr(result)
    error = abs(result.data.T - truth.brain).max(axis=1)
    assert error[[8, 14]].max() < 6e-5
    assert np.delete(error, [8, 14]).max() < 2e-5


@pytest.mark.parametrize("hum", [0, 1])
def test_line_noise_leaves_no_hole_even_beside_a_low_pass(hum):
    truth = head()
    brain = signal.sosfiltfilt(signal.cheby2(10, 30, 49, fs=RATE, output="sos"), truth.brain)
    line = hum * (truth.artefacts["line"] + 1e-6 * np.sin(2 * np.pi * 3 * 50.02 * TIME + 1))
    cleaned = clean(plus(truth, brain - truth.brain + line), artifacts="line").data.T
    f, (old, new) = signal.welch(np.array([brain, cleaned]), RATE, nperseg=2 * RATE)
    assert (new.mean(axis=0) / old.mean(axis=0))[f < 47] == pytest.approx(1, abs=0.1)
    assert new[:, f == 50].mean() < 0.01 * 6e-6**2


def test_what_is_subtracted_starts_and_ends_without_a_step():
    truth = head()
    raw = truth.raw("blinks")
    steps = abs(np.diff(raw.get_data() - clean(raw, artifacts="eye").data.T))
    between = ndimage.maximum_filter1d(truth.artefacts["blinks"][0], 41) < 1e-5
    assert steps[:, between[1:]].max() < 0.5 * np.diff(truth.brain).std()


@pytest.mark.parametrize(("asked", "gone"), [("eye,heart", ["blinks", "heart"]), (["line"], ["line"])])
def test_only_the_classes_that_are_asked_for_go(asked, gone):
    truth = head()
    cleaned = clean(truth.raw(), artifacts=asked).data.T
    for kind in ("blinks", "heart", "line", "muscle"):
        assert left(truth, cleaned, kind) == pytest.approx(float(kind not in gone), abs=0.2)


@pytest.mark.parametrize("options", [{"subtract": "whole"}, {"remove": [0, 3]}])
def test_whole_components_are_one_linear_map(options):
    raw = head().raw()
    result, X = clean(raw, **options), raw.get_data().T
    change = X - result.data
    expected = (X - X.mean(axis=0)) @ result.model.components_[result.removed].T
    assert change == pytest.approx(expected @ result.model.mixing_[:, result.removed].T, abs=1e-12)
    assert np.linalg.matrix_rank(change, tol=1e-8) == len(result.removed) > 0


def test_whole_components_never_flatten_a_few_channels():
    truth = head("Fp1 Fp2")
    result = clean(truth.raw(), subtract="whole")
    assert result.data.std(axis=0).min() > 0.5 * truth.brain.std()
    assert "would have changed between artefacts" in repr(result)


def test_the_check_measures_what_changed_and_what_is_left():
    truth = head()
    raw = truth.raw("blinks", "line")
    targeted, whole, none = (clean(raw, **how) for how in ({}, {"subtract": "whole"}, {"artifacts": "heart"}))
    away = ndimage.maximum_filter1d(truth.artefacts["blinks"][0], 2 * RATE) < 1e-5
    change, before = (band(X, RATE, 1, 20)[:, away] for X in (whole.data.T - raw.get_data(), raw.get_data()))
    assert whole.check.changed == pytest.approx(change.std(axis=1) / before.std(axis=1), abs=0.05)
    assert targeted.check.changed_overall < 0.03 < whole.check.changed_overall
    for kind in ("eye", "line"):
        assert targeted.check.left[kind].overall < 0.15
        assert none.check.left[kind].overall == pytest.approx(1, abs=0.02)


def test_every_component_has_a_class_a_score_and_evidence():
    components = clean(head().raw()).to_dict()["components"]
    assert len(components) == 19
    assert {"eye", "muscle", "brain"} <= {component["kind"] for component in components}
    for component in components:
        assert component["reason"]
        assert 0 <= component["score"] <= 1
        assert set(component["scores"]) == set(unmix.eeg.ARTIFACTS)


def test_what_could_not_be_looked_for_is_not_called_absent():
    said = repr(clean(head().raw().crop(0, 3)))
    assert "Could not look for eyes" in said
    assert "not found: eyes" not in said


def test_bad_channels_are_left_out_marked_and_on_request_interpolated():
    truth = head()
    raw = truth.raw("blinks")
    raw["C3", :], raw["P4", :] = 0, np.random.default_rng(0).normal(0, 2e-4, len(TIME))
    result = clean(raw)
    assert list(result.bad_channels) == result.to_mne().info["bads"] == ["C3", "P4"]
    assert len(result.channels) == 17
    np.testing.assert_array_equal(result.to_mne().get_data(["C3", "P4"]), raw.get_data(["C3", "P4"]))
    repaired = clean(raw, interpolate=True).to_mne()
    assert repaired.info["bads"] == raw.info["bads"] == []
    for name in ("C3", "P4"):
        assert np.corrcoef(repaired.get_data(name), truth.brain[raw.ch_names.index(name)])[0, 1] > 0.8


def test_names_types_and_a_montage_say_what_a_file_does_not(run):
    raw = head().raw("blinks", "saccades")
    np.save("x.npy", raw.get_data().T)
    expected, options = clean(raw).data, ["--rate", RATE, "--no-report"]
    assert run("clean", "x.npy", "-o", "a.npy", *options)["removed"] == []
    run("clean", "x.npy", "-o", "b.npy", *options, "--names", ",".join(raw.ch_names))
    np.testing.assert_allclose(np.load("b.npy"), expected, atol=1e-7)
    placed = clean("x.npy", rate=RATE, types="eeg", montage=raw.get_montage())
    assert "beside the eyes" in placed.labels[0].reason
    assert placed.to_mne().get_montage() is not None


def test_a_stated_mains_frequency_is_taken():
    truth = head()
    railway = np.outer(np.linspace(0, 1e-5, 19), np.sin(2 * np.pi * 16.7 * TIME))
    for mains, share in ((None, 1), (16.7, 0)):
        error = clean(plus(truth, railway), mains=mains).data.T - truth.brain
        assert np.vdot(error, railway) / np.vdot(railway, railway) == pytest.approx(share, abs=0.1)


def test_a_cleaning_is_repeated_or_changed_without_a_fit(run, monkeypatch):
    truth = head()
    truth.raw().save("x_raw.fif")

    def cleaned(output, *options):
        run("clean", "x_raw.fif", "-o", output, "--no-report", *options)
        return mne.io.read_raw(output).get_data()

    first, earlier = cleaned("a_raw.fif", "--artifacts", "eye,line"), ["--model", "a_raw.fif.model.npz"]
    monkeypatch.setattr(unmix.ICA, "fit", None)
    np.testing.assert_array_equal(cleaned("b_raw.fif", *earlier), first)
    kept = cleaned("c_raw.fif", *earlier, "--keep", "0")
    assert (left(truth, kept, "blinks"), left(truth, kept, "line")) == pytest.approx((1, 0), abs=0.15)
    assert left(truth, cleaned("d_raw.fif", *earlier, "--artifacts", "muscle"), "muscle") < 0.5


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 20), st.floats(-0.05, 0.05), st.permutations(range(8)))
def test_unit_offset_and_order_of_the_channels_do_not_matter(exponent, offset, order):
    raw = head(EIGHT).raw("blinks", "line")
    X, names = raw.get_data(), np.array(raw.ch_names)[order].tolist()
    other = clean((X[order].T + offset) * 2.0**exponent, names=names, rate=RATE).data
    difference = other.T / 2.0**exponent - offset - clean(raw).data.T[order]
    assert difference.std() < 0.01 * X.std()


def test_a_band_is_a_butterworth_filter_run_both_ways():
    x = np.random.default_rng(0).normal(size=20_000)
    expected = x
    for edge, kind in ((1, "high"), (10, "low")):
        expected = signal.sosfiltfilt(signal.butter(2, edge, kind, fs=1000, output="sos"), expected)
    found = Signals.whole(x, 1000).band(1, 10).values
    assert found[3000:-3000] == pytest.approx(expected[3000:-3000], abs=1e-3)


@given(st.integers(1, 300), st.integers(2, 40))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_the_stft_is_inverted_at_any_length(length, hop):
    x = np.random.default_rng(length).normal(size=length)
    assert istft(stft(np.pad(x, padding_for(length, hop)), hop), length) == pytest.approx(x, abs=1e-5)


@pytest.mark.parametrize(
    "name", ["motor/S002R01.edf", "emotiv_eye_state.csv", "openbci_blinks_jaw_alpha.txt"]
)
def test_real_artefacts_go_and_planted_responses_stay(recordings, name):
    brain, blinks, _, _, line, muscle = cleaning_scores.scores(ours, load(name))
    assert brain < 0.1
    assert blinks < (0.1 if name.endswith(".edf") else 0.25)
    assert (line or 0) < 0.3
    assert (muscle or 0) < 0.5


def test_a_real_n170_stays_in_a_headband(recordings):
    before, after = n170_figures()
    assert after[1] < -6.5  # in the trials without a blink
    assert after[2] < -6.5 < before[2]  # in all, which the blinks swamped


def test_a_real_newborns_bursts_stay(recordings):
    result = clean(recordings / "eeg/neonatal_burst.edf")
    before, after = (band(X[:, result.fitted].T, 256, 0.5, 8) for X in (result.recording.data, result.data))
    assert (after - before).std() < 0.05 * before.std()


def test_real_sleep_loses_its_heart_and_keeps_its_waves(recordings):
    sleep = unmix.read(recordings / "eeg/sleep_3ch.mat", transpose=True)
    result = clean(sleep, names=["Fp1", "Cz", "O1"], rate=200)
    assert list(result.plan.found) == ["heart"]
    assert result.check.left["heart"].overall < 0.35
    before, after = (band(X.T, 200, 0.5, 2) for X in (sleep.data, result.data))
    assert np.vdot(after, before) / np.vdot(before, before) > 0.95


def test_a_real_pulse_in_a_scanner_goes_from_two_channels(recordings):
    result = clean(recordings / "eeg/scanner_3ch.mat", rate=250)
    info = mne.create_info(result.recording.channels, 250, result.recording.types)
    before, after = (1e-6 * X.T for X in (result.recording.data, result.data))
    assert cleaning_scores.heart_left(mne.io.RawArray(before, info), before[:2], after[:2]) < 0.35
    assert after[:2].std() > 0.5 * before[:2].std()


def test_a_real_headset_keeps_its_counter_and_the_shoulder_of_its_low_pass(run, recordings):
    run("clean", recordings / "eeg/epoc_ssvep.edf", "-o", "c.edf", "--no-report")
    before, after = (mne.io.read_raw(path) for path in (recordings / "eeg/epoc_ssvep.edf", "c.edf"))
    others = [name for name in before.ch_names if "CQ" in name or name == "COUNTER"]
    np.testing.assert_array_equal(after.get_data(others), before.get_data(others))
    old, new = (band(raw.get_data(["AF3", "F7", "P8", "O2"]), 128, 43, 46).std() for raw in (before, after))
    assert new > 0.9 * old
