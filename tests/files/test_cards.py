"""The numbers that the report draws and states, each against a plain or a peer's computation."""

from dataclasses import replace

import mne
import numpy as np
import pytest
from scipy import signal

import unmix
from unmix import _curves as curves
from unmix._app import activity
from unmix._app.report import axes
from unmix._app.report.cards import activities_of, make_cards
from unmix._app.report.erp import trials_of
from unmix._app.report.sensors import explained_variances, groups_of
from unmix.eeg import residual_variances, residual_variances_among
from unmix.io import Annotation, as_recording, events_of, meg_lead_fields


@pytest.fixture(scope="module")
def cleaning(make_eeg):
    with mne.use_log_level("error"):
        raw = make_eeg()[0].set_annotations(mne.Annotations([10], [5], ["bad"]))
        return unmix.clean(raw, remove=[2], artifacts="eye", diagnose=False)


def directions(count):
    height, turn = np.linspace(-0.2, 0.99, count), 2.4 * np.arange(count)
    return np.column_stack(
        [np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height]
    )


def dipole_patterns(info, centre, head):
    """MNE's fields of 20 random dipoles."""
    rng = np.random.default_rng(0)
    places = centre + directions(20) * rng.uniform(0.02, 0.07, (20, 1))
    sources = mne.setup_volume_source_space(pos={"rr": places, "nn": directions(20)})
    fields = mne.make_forward_solution(info, None, sources, head)["sol"]["data"].reshape(-1, 20, 3)
    return np.vecdot(fields, rng.normal(size=(20, 3)))


def test_a_dipole_leaves_only_what_is_added_to_it():
    electrodes, info = directions(64), mne.create_info(64, 100, "eeg")
    info.set_montage(
        mne.channels.make_dig_montage(
            dict(zip(info.ch_names, 0.09 * electrodes, strict=True)), coord_frame="head"
        )
    )
    patterns = dipole_patterns(info, 0, mne.make_sphere_model((0, 0, 0), 0.09))
    patterns /= patterns.std(axis=0)
    assert residual_variances(1e-6 * (patterns + 5), electrodes).max() < 0.002  # any scale and reference
    noisy = patterns + 0.5 * np.random.default_rng(1).normal(size=patterns.shape)
    assert residual_variances(noisy, electrodes).mean() == pytest.approx(0.2 * (64 - 7) / 63, abs=0.02)
    assert residual_variances(np.ones((64, 1)), electrodes) == 1


def test_a_dipole_explains_its_field_in_meg():
    info = mne.create_info(60, 100, "mag")
    for channel, outward in zip(info["chs"], directions(60), strict=True):
        channel["loc"][:] = [*0.11 * outward, *np.linalg.svd(outward[None])[2][1:].ravel(), *outward]
    info["dev_head_t"] = mne.transforms.Transform("meg", "head", mne.transforms.translation(0, 0, 0.04))
    patterns = dipole_patterns(info, np.array([0, 0, 0.04]), mne.make_sphere_model((0, 0, 0.04), None))
    fields = meg_lead_fields(as_recording(mne.io.RawArray(patterns, info)), np.arange(60))
    assert residual_variances_among(patterns, fields).max() < 0.05
    assert residual_variances_among(np.random.default_rng(0).permutation(patterns), fields).mean() > 0.4


@pytest.mark.parametrize("unit", [1, 1j])
def test_spectra_are_welchs(unit):
    S = np.random.default_rng(0).normal(size=(3000, 2)).cumsum(axis=0) * unit
    frequency, power = signal.welch(
        S.T, 50, nperseg=200, noverlap=0, detrend=False, return_onesided=unit == 1
    )
    found, order = curves.spectra(S, 50, 200), np.argsort(frequency)
    np.testing.assert_allclose(found.x, frequency[order])
    np.testing.assert_allclose(found.y, 10 * np.log10(power.T[order]), atol=0.01)


def test_variance_explained_is_what_subtraction_takes(cleaning):
    X, model = cleaning.samples, cleaning.model
    lost = [1 - model.remove(X, [k]).var(axis=0).sum() / X.var(axis=0).sum() for k in range(16)]
    np.testing.assert_allclose(explained_variances(cleaning, np.arange(16)), lost, atol=1e-6)


def test_the_excerpts_are_the_input_and_the_output_at_their_times(cleaning):
    excerpts = {excerpt.kind: excerpt for excerpt in cleaning.comparison.excerpts}
    for excerpt in excerpts.values():
        rows = slice(excerpt.first, excerpt.first + excerpt.before.shape[1])
        for shown, true in ((excerpt.before, cleaning.recording.data), (excerpt.after, cleaning.data)):
            np.testing.assert_allclose(signal.detrend(shown), signal.detrend(true[rows].T), atol=1e-7)
    assert np.ptp(excerpts["eye"].before[0]) > 1.5e-4 > 1.5 * np.ptp(excerpts["eye"].after[0])


def test_a_card_has_true_microvolts_and_seconds(cleaning):
    blink = next(k for k, label in enumerate(cleaning.labels) if label.kind == "eye")
    trace = make_cards(cleaning, activities_of(cleaning), groups_of(cleaning)[0], None)[blink].traces[0]
    (first, low), (second, high) = trace.y.ticks[-2:]
    full_height = 100 * (float(second) - float(first)) / (high - low)
    strongest = abs(cleaning.model.mixing_[:, blink]).argmax()
    assert trace.y.unit == "µV"
    assert full_height / 1.08 == pytest.approx(1e6 * np.ptp(cleaning.samples[:, strongest]), rel=0.15)
    assert dict(trace.x.ticks)["20"] == pytest.approx(100 * 15 / 55, abs=0.3)  # 5 s before it are bad


def test_sources_in_groups_are_those_of_transform(cleaning, monkeypatch):
    at_once = activities_of(cleaning)
    monkeypatch.setattr(activity, "_HELD_VALUES", 1000)
    for mine, other in zip(activities_of(cleaning).sources, at_once.sources, strict=True):
        np.testing.assert_allclose(mine.overview, other.overview, atol=1e-3)


def test_the_erp_has_the_planted_response_at_its_time_and_size(cleaning):
    onsets, time = np.arange(1, 59, 1.5), np.arange(12_000) / 200
    after = time[:, None] - onsets[::2] - 0.3
    response = (np.exp(-((after / 0.1) ** 2)) * np.cos(2 * np.pi * 8 * after)).sum(axis=1)
    marks = [Annotation(onset, 0, "ab"[k % 2]) for k, onset in enumerate(onsets)] + [Annotation(10, 5, "bad")]
    data = np.outer(response, cleaning.model.mixing_[:, 4]) + 0.01
    trials = trials_of(
        replace(cleaning, recording=replace(cleaning.recording, data=data, annotations=marks)), 16
    )
    assert trials.counts == {"a": 18, "b": 17}  # the others lie near the bad segment
    after = trials.times - 0.3
    planted = np.exp(-((after / 0.1) ** 2)) * np.cos(2 * np.pi * 8 * after)
    assert abs(trials.values[4, :18] - planted).max() < 0.02
    assert abs(trials.values[4, 18:]).max() < 0.02 > abs(trials.values[5]).max()


def test_events_come_from_triggers_too(make_eeg):
    raw = make_eeg(leads=True)[0]
    assert events_of(as_recording(raw)) == {
        "task": [500],
        "cue": [6000],
        "Status 1": mne.find_events(raw)[:, 0].tolist(),
    }


@pytest.mark.parametrize("seed", range(20))
def test_ticks_lie_where_their_labels_say(seed):
    rng = np.random.default_rng(seed)
    low, high = np.sort(rng.normal(size=2)) * 10.0 ** rng.integers(-9, 9)
    ticks = axes.axis((low, high), "").ticks
    values = [float(label.replace("\N{MINUS SIGN}", "-").replace(",", "")) for label, _ in ticks]
    assert 2 <= len(ticks) <= 8
    np.testing.assert_allclose(
        [at for _, at in ticks], 100 * (np.array(values) - low) / (high - low), atol=0.06
    )
