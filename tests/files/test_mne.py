"""MNE's own tools work on what unmix fits, and agree with it."""

import matplotlib
import mne
import numpy as np
import pytest

import unmix

matplotlib.use("agg")


@pytest.fixture
def mixed():
    """A Raw of three channel types whose units differ by eight powers of ten."""
    X = unmix.datasets.make_mixture("bcbe", 3000, n_channels=12, noise=0.05, random_state=0).X + 3
    info = mne.create_info(12, 100, ["eeg"] * 4 + ["mag"] * 4 + ["grad"] * 4)
    return mne.io.RawArray((X * np.repeat([1e-5, 1e-13, 1e-12], 4)).T, info)


def assert_close(actual, expected):
    assert (abs(actual - expected).max(axis=-1) < 1e-6 * expected.std(axis=-1)).all()


@pytest.mark.parametrize("n_components", [None, 4, 2])
def test_mne_agrees_with_the_model(mixed, n_components):
    X = mixed.get_data().T
    model = unmix.ICA(n_components).fit(X)
    unmix.mne.to_mne(model, mixed.info).save("x-ica.fif")
    ica = mne.preprocessing.read_ica("x-ica.fif")
    assert_close(ica.get_sources(mixed).get_data(), model.transform(X).T)
    assert_close(ica.apply(mixed.copy()).get_data(), X.T)
    assert_close(ica.apply(mixed.copy(), exclude=[1]).get_data(), model.remove(X, [1]).T)


@pytest.mark.parametrize("epoched", [False, True])
def test_fit_on_mixed_types(mixed, epoched):
    instance = mne.make_fixed_length_epochs(mixed, 2, preload=True) if epoched else mixed
    ica = unmix.mne.fit_ica(instance, 4)
    assert_close(ica.apply(instance.copy()).get_data(), instance.get_data())
    sources = ica.get_sources(mixed).get_data().T
    truth = unmix.datasets.make_mixture("bcbe", 3000, n_channels=12, noise=0.05, random_state=0).sources
    assert unmix.metrics.match_sources(sources, truth).correlation.min() > 0.99
    assert sources.std(axis=0) == pytest.approx(1, abs=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_usual_workflow(make_eeg):
    raw = make_eeg(leads=True)[0].set_montage("spherical_1005").filter(1, None)
    raw.info["bads"] = ["Cz"]
    raw.set_eeg_reference(projection=True).apply_proj()
    ica = unmix.mne.fit_ica(raw)
    assert (ica.n_components_, len(ica.ch_names)) == (14, 15)
    ica.exclude = ica.find_bads_eog(raw)[0][:1]
    assert ica.apply(raw.copy()).get_data("Fp1").std() < 0.5 * raw.get_data("Fp1").std()
    assert ica.plot_components([0, 1], show=False).axes
    assert ica.plot_sources(raw, [0], show=False).axes
    assert ica.plot_overlay(raw, show=False).axes
    assert ica.plot_properties(raw, [0], show=False)[0].axes
    assert "components" in ica._repr_html_()
    matplotlib.pyplot.close("all")


def test_a_model_from_clean_finds_its_channels(make_eeg):
    raw = make_eeg(leads=True)[0]
    ica = unmix.mne.to_mne(unmix.clean(raw, diagnose=False).model, raw.info)
    assert ica.ch_names == raw.ch_names[:16]


def test_real_meg(recordings):
    raw = mne.io.read_raw(recordings / "meg/ctf_comp_raw.fif", preload=True).apply_gradient_compensation(3)
    ica = unmix.mne.fit_ica(raw, 5)
    assert_close(ica.apply(raw.copy()).get_data("mag"), raw.get_data("mag"))


def test_other_channels_are_refused(mixed):
    with pytest.raises(ValueError, match="has 5 channels, and info has 12"):
        unmix.mne.to_mne(unmix.ICA().fit(mixed.get_data()[:5].T), mixed.info)


def test_maps_keep_their_shape_after_an_average_reference(make_eeg):
    raw = make_eeg()[0].set_eeg_reference()
    model = unmix.ICA().fit(raw.get_data().T)
    ica = unmix.mne.to_mne(model, raw.info)
    assert_close(ica.get_components() * ica.pre_whitener_[0], model.mixing_)
    assert_close(ica.get_sources(raw).get_data(), model.transform(raw.get_data().T).T)


def test_a_cleaned_table_becomes_a_raw_without_its_text(make_eeg):
    table = make_eeg()[0].crop(0, 10).to_data_frame().assign(task="rest")
    table[["task", *table.columns[:-1]]].to_csv("t.csv", index=False, sep=";", decimal=",")
    result = unmix.clean("t.csv", 0, diagnose=False)
    raw = result.to_mne()
    assert raw.ch_names == ["time", *result.recording.channels]
    np.testing.assert_array_equal(raw.get_data().T, np.c_[table["time"], result.data])


def test_picks_in_any_order_subtract_from_the_right_channels(mixed):
    ica = unmix.mne.fit_ica(mixed, 4, picks=mixed.ch_names[:0:-1])
    source = ica.get_sources(mixed).get_data()[0]
    cleaned = ica.apply(mixed.copy(), exclude=[0]).get_data()
    assert abs(np.corrcoef(source, cleaned[1:])[0, 1:]).max() < 0.1
    np.testing.assert_array_equal(cleaned[0], mixed.get_data()[0])


class Recorder(unmix.FastICA):
    """Keeps what the bridge gives to a method that uses the order of the samples."""

    def fit(self, X, y=None, *, edges=()):
        Recorder.given = len(X), list(edges)
        return super().fit(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("arguments", "edges"),
    [
        ({}, [500, 2900]),
        ({"reject_by_annotation": False}, [3000]),
        ({"decim": 3, "start": 1.0, "stop": 5000}, [134, 934]),
        ({"reject": {"eeg": 1e-3, "eog": 1e-9}, "tstep": 1.5}, [500, 900, 2750, 3750]),
        ({"flat": {"mag": 1e-15}, "decim": 2}, [250, 1000, 1350]),
    ],
)
def test_the_arguments_of_mne_choose_its_samples_and_each_break_is_an_edge(mixed, arguments, edges):
    raw = mne.concatenate_raws([mixed.copy(), mixed.copy()])
    raw.annotations.append(5, 1, "BAD_movement")
    raw[0, 1050], raw[0, 4050], raw[4, 2100:2300] = 1.0, 1.0, 0
    if "reject" not in arguments:
        raw[0, 1050] = raw[0, 4050] = 0
    ours = unmix.mne.fit_ica(raw, 0.99, estimator=Recorder(), **arguments)
    theirs = mne.preprocessing.ICA(0.99, max_iter=1).fit(raw, **arguments)
    for name in ("n_components_", "n_samples_", "reject_", "drop_inds_"):
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    assert Recorder.given == (theirs.n_samples_, edges)


def test_epochs_are_segments_and_may_be_rejected(mixed):
    mixed[0, 451] = 1.0
    epochs = mne.make_fixed_length_epochs(mixed, 2, preload=True)
    ica = unmix.mne.fit_ica(epochs, 4, estimator=Recorder(), decim=3, reject={"eeg": 1e-3})
    assert Recorder.given == (14 * 67, list(range(67, 14 * 67, 67)))
    assert (ica.method, ica.fit_params["extended"]) == ("infomax", True)  # what ICLabel checks
