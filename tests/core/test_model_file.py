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
