import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unmix

STORED = Path(__file__).parent / "stored"


def test_format_1_opens_whole():
    model = unmix.load_model(STORED / "format_1.npz")
    expected = json.loads((STORED / "format_1.json").read_text())
    assert isinstance(model, unmix.ICA) and model.get_params().items() >= expected["parameters"].items()
    assert model.identifiable_.all() and model.converged_ and (model.rank_, model.n_glitches_) == (3, 0)
    frame = pd.DataFrame(expected["X"], columns=["left", "middle", "right"])
    np.testing.assert_allclose(model.transform(frame), expected["sources"], rtol=1e-12)
    np.testing.assert_allclose(model.remove(frame, [1]), expected["without_1"], rtol=1e-12)


def rewritten(path, **changes):
    with np.load(STORED / "format_1.npz") as arrays:
        header = json.loads(str(arrays["header"])) | changes
        np.savez(path, **{**arrays, "header": json.dumps(header)})
    return path


@pytest.mark.parametrize("changes", [{"format_version": 99}, {"estimator": "lazy_loader"}])
def test_an_unknown_format_or_class_is_refused(tmp_path, changes):
    with pytest.raises(ValueError, match="Upgrade unmix"):
        unmix.load_model(rewritten(tmp_path / "new.npz", **changes))


def test_other_files_are_refused_by_name(tmp_path):
    (tmp_path / "text.npz").write_text("no archive")
    (tmp_path / "cut.npz").write_bytes((STORED / "format_1.npz").read_bytes()[:900])
    np.savez(tmp_path / "arrays.npz", X=np.eye(2))
    np.savez(tmp_path / "pickle.npz", header=np.array([{}], object))
    rewritten(tmp_path / "empty.npz", fitted={})
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=path.name):
            unmix.load_model(path)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    model, path = unmix.load_model(STORED / "format_1.npz"), tmp_path / "model.npz"
    model.save(path)
    with pytest.raises(ValueError, match="random_state is a Generator"):
        model.set_params(random_state=np.random.default_rng(0)).save(path)
    assert list(tmp_path.iterdir()) == [path] and unmix.load_model(path).random_state is None


@pytest.mark.parametrize(
    "name", sorted(str(path.relative_to(STORED)) for path in STORED.glob("*/[A-Z]*.npz"))
)
def test_every_stored_estimator_gives_the_same_sources(name, tmp_path):
    path = STORED / name
    expected, model = np.load(path.with_name("expected.npz")), unmix.load_model(path)
    model.save(tmp_path / "again.npz")
    for opened in (model, unmix.load_model(tmp_path / "again.npz")):
        assert type(opened).__name__ == path.stem
        assert path.parent.name != "format_1" or opened.outliers == "auto"
        sources = opened.transform(expected[f"{path.stem}.X"])
        np.testing.assert_allclose(sources, expected[f"{path.stem}.sources"], rtol=1e-9, atol=1e-9)


def test_each_format_has_its_files():
    assert [len(list(STORED.glob(f"format_{version}/[A-Z]*.npz"))) for version in (1, 2)] == [19, 21]


def test_a_subclass_is_saved_as_the_estimator_that_it_extends(tmp_path):
    class Strict(unmix.ICA):
        def __init__(self, label="mine"):
            super().__init__(tol=1e-3)
            self.label = label

    class Squared(unmix.ICA):
        def transform(self, X):
            return super().transform(X) ** 2

    X = unmix.datasets.make_mixture(3, 500, random_state=0).X
    (model := Strict().fit(X)).save(tmp_path / "model.npz")
    opened = unmix.load_model(tmp_path / "model.npz")
    assert type(opened) is unmix.ICA and opened.tol == 1e-3
    assert np.array_equal(opened.transform(X), model.transform(X))
    with pytest.raises(ValueError, match="its own transform"):
        Squared().fit(X).save(tmp_path / "squared.npz")


def test_format_1_is_diagnosed_after_outliers_and_a_reduction():
    X = unmix.datasets.make_mixture(4, 3000, random_state=0).X
    X[100] = [1e4, -2e4, 3e4, 5e3]
    model = unmix.ICA(n_components=3, time_structure=False).fit(X)
    expected = unmix.diagnose(model, X, reliability=False)
    assert model.n_glitches_ == 1
    del model.n_samples_, model.outlier_rows_  # which format 1 lacks
    assert unmix.diagnose(model, X, reliability=False).to_dict() == expected.to_dict()
