"""A slice of ``benchmarks.calibration``, and what else makes "trusted" mean right."""

import re
import tracemalloc

import numpy as np
import pytest
from scipy import signal

import unmix
from benchmarks.calibration import ESTIMATORS, OWN_FAMILIES, Tally, trial, true_sir
from benchmarks.calibration_data import Problem
from unmix import ICA, diagnose
from unmix.datasets import make_mixture


def tally(names, families, seeds):
    trials = (trial(name, family, seed) for name in names for family in families for seed in seeds)
    return Tally.of([found for found in trials if found])


@pytest.mark.parametrize("family", ["drift", "jump", "delays", "correlated", "too few components"])
def test_a_violated_model_is_not_trusted_where_it_is_wrong(family):
    counts = tally(["ICA", "FastICA"], [family], range(4))
    assert counts.wrong >= 2 and counts.falsely_trusted == 0


def test_spherical_sources_are_seldom_trusted():
    counts = tally(["ICA", "FastICA"], ["spherical"], range(12))
    assert counts.wrong >= 50 and counts.falsely_trusted <= 0.02 * counts.wrong


@pytest.mark.parametrize("family", ["smooth", "discrete", "sparse", "slow", "sorted rows"])
def test_right_components_are_trusted_and_their_errors_cover(family):
    counts = tally(["ICA"], [family], range(8))
    assert counts.right_and_trusted >= 0.9 * counts.right > 0 and counts.coverage >= 0.9


def test_every_linear_estimator_is_held_to_its_word():
    names = [name for name in ESTIMATORS if name not in OWN_FAMILIES]
    counts = tally(names, ["smooth", "complex sources"], [0])
    assert counts.wrong >= 10 and counts.falsely_trusted == 0 and counts.trusted >= 20


@pytest.mark.parametrize("name", ["IVA", "PostNonlinearICA", "SimplexUnmixing", "TimeContrastiveICA"])
def test_nonlinear_estimators_are_covered(name):
    counts = tally([name], OWN_FAMILIES[name], range(3 if name == "IVA" else 1))
    assert counts.falsely_trusted == 0 and counts.trusted > 0


def test_the_cause_of_a_leak_is_named():
    rng = np.random.default_rng(0)
    S, angle = rng.laplace(size=(10_000, 2)), np.linspace(0, 0.85, 10_000)
    X = ((S @ [1, 1j]) * np.exp(1j * angle))[:, None].view(float)
    report = diagnose(ICA().fit(X), X)
    assert not report.trusted.any() and "the mixing changes" in str(report)


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_as_many_channels_as_sources_is_measured(seed):
    rng = np.random.default_rng(seed)
    S = make_mixture("cgj", 10_000, random_state=rng).sources
    X = S @ [[1, 0.6, 0.3], [0.5, 1, 0.5], [0.3, 0.6, 1]] + 0.2 * rng.normal(size=S.shape)
    model = ICA().fit(X)
    error = diagnose(model, X).expected_sir - true_sir(model.transform(X), Problem(X, S), "ICA")
    assert error.min() > -7 and error.max() < 3


def test_the_expected_sir_is_that_of_the_posterior_mean():
    X, S, *_ = make_mixture("cgb", 3000, n_channels=5, noise=0.4, random_state=1)
    model = unmix.NoisyICA().fit(X)
    true = true_sir(model.transform(X), Problem(X, S), "NoisyICA")
    assert diagnose(model, X, reliability=False).expected_sir == pytest.approx(true, abs=2)


def test_so_it_is_for_a_mixing_that_the_user_supplies():
    def mix(S, theta):
        return np.column_stack([S, S[:, 0] * S[:, 1]]) @ theta

    rng = np.random.default_rng(0)
    S = rng.uniform(-(3**0.5), 3**0.5, (1000, 2))
    X = mix(S, [[1, 0.4], [-0.3, 1], [0.2, -0.1]]) + rng.normal(0, 0.2, S.shape)
    model = unmix.NoisyNonlinearICA(mix, np.eye(3, 2)).fit(X)
    true = true_sir(model.transform(X), Problem(X, S), "NoisyNonlinearICA")
    assert diagnose(model, X, reliability=False).expected_sir == pytest.approx(true, abs=3)


def test_what_only_refits_can_check_is_not_trusted_without_them():
    rng = np.random.default_rng(0)
    X = rng.choice([-1, 1], (2000, 2, 2)) @ [1, 1j] @ [[1, 2j], [1, -1]]
    model = unmix.JADE().fit(X)
    assert diagnose(model, X).trusted.all()
    assert str(diagnose(model, X, reliability=False)).count("  unchecked") == 2


@pytest.mark.parametrize(
    ("kind", "said", "unsaid"),
    [
        ("sound", "room.*Record for longer", "EEG"),
        ("biosignal", "more sources than channels", "room|IVA|lag|Record"),
        (None, "IVA", "room|Record"),
        ("image", "samples are few", "room|IVA|lag|Record"),
        ("unordered", "samples are few", "room|IVA|lag|Record"),
    ],
)
def test_advice_fits_the_kind_of_data(kind, said, unsaid):
    S = np.random.default_rng(0).laplace(size=(1400, 12))
    X = S + 0.8 * np.roll(S[:, ::-1], 5, axis=0)
    with pytest.warns(UserWarning, match="samples are few"):
        notes = " ".join(diagnose(ICA().fit(X), X, kind=kind, reliability=False).notes)
    assert re.search(said, notes) and not re.search(unsaid, notes)


def test_eeg_keeps_its_blink_and_hears_of_no_room(recordings):
    X = np.fromfile(recordings / "eeg" / "eeglab_data.fdt", "<f4").reshape(-1, 32)
    X = signal.sosfiltfilt(signal.butter(4, 1, "high", fs=128, output="sos"), X, axis=0)
    report = diagnose(model := ICA().fit(X), X)
    blink = abs(np.corrcoef(model.transform(X).T, X[:, 0] - X[:, 1])[-1, :-1]).argmax()
    assert report.crowded and report.trusted[blink] and 6 <= report.trusted.sum() < 32
    assert not re.search("room|IVA|lag", str(report))


@pytest.mark.parametrize("name", ["ICA", "FastICA"])
def test_it_needs_at_most_twice_the_memory_of_its_input(name):
    X = make_mixture(16, 80_000, random_state=0).X
    model = getattr(unmix, name)().fit(X)
    diagnose(model, X[:5000])
    tracemalloc.start()
    diagnose(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


def test_what_it_cannot_take_is_refused():
    X = make_mixture("bb", 500, random_state=0).X
    with pytest.raises(ValueError, match="GroupICA is none"):
        diagnose(unmix.GroupICA(), X)
    with pytest.raises(ValueError, match="kind"):
        diagnose(ICA().fit(X), X, kind="eeg")
    with pytest.raises(ValueError, match="one label for each of the 500"):
        diagnose(ICA().fit(X), X, [0, 1])
