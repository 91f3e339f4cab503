import json

import numpy as np
import pytest
from scipy import signal, stats

import unmix
from benchmarks import diagnostics as study
from unmix import ICA, diagnose
from unmix.datasets import make_mixing, make_mixture
from unmix.metrics import match_sources


def leaks_and_errors(model, S, A, **options):
    X = S @ A.T
    order = match_sources(model.fit_transform(X), S).order
    apart, error = ~np.eye(len(order), dtype=bool), diagnose(model, X, **options).standard_error
    return abs(model.components_ @ A)[order][apart], error[np.ix_(order, order)][apart]


@pytest.mark.parametrize("memory", [0, 0.8])
def test_intervals_cover_the_truth_and_alarms_are_rare(memory):
    coverage, alarms = study.calibration(memory, 100, np.random.default_rng(0))
    assert 92 <= coverage <= 98 and alarms <= 5


@pytest.mark.parametrize("case", [study.two_gaussians, study.delayed])
def test_a_broken_model_is_flagged(case):
    rng = np.random.default_rng(0)
    assert np.mean([case(rng) for _ in range(60)]) >= 0.95


def coloured(rng):
    return stats.zscore(
        np.column_stack([signal.lfilter([1], [1, -a], rng.normal(size=5000)) for a in (0.8, 0.3, -0.5)])
    )


def circular(rng):
    return rng.laplace(size=(5000, 3)) * np.exp(2j * np.pi * rng.random((5000, 3))) / np.sqrt(2)


@pytest.mark.parametrize(
    ("method", "sources"),
    [
        ("FastICA", lambda rng: make_mixture("bgk", random_state=rng).sources),
        ("FOBI", lambda rng: make_mixture("bgk", random_state=rng).sources),
        ("SOBI", coloured),
        ("ICA", coloured),
        ("JADE", circular),
    ],
)
def test_the_standard_error_has_the_size_of_each_methods_leaks(method, sources):
    rng = np.random.default_rng(0)
    runs = [
        leaks_and_errors(getattr(unmix, method)(), sources(rng), make_mixing(3, 3, 2, rng)) for _ in range(12)
    ]
    leak, error = np.sqrt(np.square(runs).mean(axis=(0, 2)))
    assert 0.6 < leak / error < 1.4


@pytest.mark.parametrize("lag", [1, 7, 60, 300])
def test_a_delay_is_found_at_its_lag(lag):
    S = np.random.default_rng(0).laplace(size=(5000, 2))
    X = S + 0.7 * np.roll(S[:, ::-1], lag, axis=0)
    report = diagnose(ICA().fit(X), X)
    assert [pair.lag for pair in report.dependent_pairs] == [lag] and "IVA" in str(report)


def test_sensor_noise_is_named():
    X = make_mixture("gcj", 20_000, random_state=0).sources @ [[1, 0.8, 0.6], [0.6, 1, 0.8], [0.8, 0.6, 1]]
    X += 0.15 * np.random.default_rng(1).normal(size=X.shape)
    assert diagnose(ICA().fit(X), X).suggestion == "NoisyICA"


def test_sources_that_swell_together_are_dependent_without_a_culprit():
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(8000, 3))
    X[:, :2] *= np.repeat(rng.lognormal(size=80), 100)[:, None]
    report = diagnose(model := ICA().fit(X), X)
    assert report.suggestion is None
    assert [set(pair[:2]) for pair in report.dependent_pairs] == [set(abs(model.mixing_[:2]).argmax(axis=1))]


@pytest.mark.parametrize("kind", ["glitches", "sparse", "binary", "cauchy"])
def test_hard_but_sound_input_raises_no_alarm(kind):
    rng = np.random.default_rng(0)
    S = rng.laplace(size=(10_000, 4))
    S = {
        "sparse": S * (rng.random(S.shape) < 0.02),
        "binary": np.sign(S),
        "cauchy": rng.standard_cauchy(S.shape),
    }.get(kind, S)
    X = S @ make_mixing(4, 4, 2, rng).T
    X[::2000] += (kind == "glitches") * 1000 * rng.normal(size=(5, 4))
    assert diagnose(ICA().fit(X), X).alarms == []


def test_a_method_without_its_own_verdict_gets_one():
    X = make_mixture("bcuu", random_state=0).X
    assert diagnose(unmix.Infomax().fit(X), X, reliability=False).identifiable.sum() == 2


def test_too_few_samples_are_warned_of():
    X = make_mixture(10, 300, random_state=0).X
    with pytest.warns(UserWarning, match="300 samples are few for 10 components"):
        diagnose(ICA().fit(X), X, reliability=False)


@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize("reliability", [False, True])
def test_it_prints_and_serializes(n_components, reliability):
    X = make_mixture("bcej", random_state=0).X
    report = diagnose(ICA(n_components, keep="least-gaussian").fit(X), X, reliability=reliability)
    assert str(report).count("  trusted") == report._repr_html_().count("<td>trusted") == n_components
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["trusted"] == [True] * n_components


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_reliability_tells_which_eeg_components_recur(recordings):
    X = np.fromfile(recordings / "eeg" / "eeglab_data.fdt", "<f4").reshape(-1, 32)
    X = signal.sosfiltfilt(signal.butter(4, 1, "high", fs=128, output="sos"), X, axis=0)
    model = unmix.FastICA().fit(X)
    others = [unmix.FastICA(random_state=seed).fit_transform(X[seed % 2 :: 2]) for seed in range(4)]
    recurs = np.mean(
        [match_sources(Y, model.transform(X[k % 2 :: 2])).correlation for k, Y in enumerate(others)], axis=0
    )
    assert stats.spearmanr(diagnose(model, X).reliability, recurs).statistic > 0.5


def test_a_faint_echo_under_a_steep_spectrum_is_found():
    S = signal.lfilter([1], [1, -0.95], np.random.default_rng(0).laplace(size=(30_000, 2)), axis=0)
    X = S + 0.08 * np.roll(S[:, ::-1], 80, axis=0)
    assert diagnose(ICA().fit(X), X, reliability=False).suggestion == "IVA"


@pytest.mark.parametrize("how", ["held", "interpolated"])
def test_upsampling_is_no_echo(how):
    X = make_mixture("bbbb", 2000, random_state=0).X
    t = np.arange(8000) / 4
    X = X.repeat(4, axis=0) if how == "held" else np.column_stack([np.interp(t, range(2000), x) for x in X.T])
    assert diagnose(ICA().fit(X), X, reliability=False).suggestion is None


def test_an_expected_sir_just_below_zero_is_printed_without_a_sign(monkeypatch):
    X = make_mixture(2, 1000, random_state=0).X
    report = diagnose(ICA().fit(X), X, reliability=False)
    monkeypatch.setattr(type(report), "expected_sir", np.array([-0.2, -0.0]))
    assert str(report).count(" 0 dB") == 2
