"""The model file: a NumPy ``.npz`` archive of arrays and one JSON header, without pickle."""

import json
import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import unmix

from ._utils.files import staged

FORMAT_VERSION = 2
MAX_BYTES = 2**33


def _encode(value: Any, key: str, arrays: dict[str, np.ndarray]) -> Any:
    """``value`` as JSON. What JSON lacks becomes an object whose one key names its kind."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[key] = value
        return {"array": key}
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {"dict": {name: _encode(item, f"{key}.{name}", arrays) for name, item in value.items()}}
    if isinstance(value, list | tuple | range | np.ndarray):
        kind = "names" if isinstance(value, np.ndarray) else "list" if isinstance(value, list) else "tuple"
        return {kind: [_encode(item, f"{key}.{index}", arrays) for index, item in enumerate(value)]}
    raise ValueError(
        f"{key} is a {type(value).__name__}, which a model file cannot hold. The fitted model does not "
        "need it: replace it through set_params with a name or a number, and save again."
    )


def _decode(value: Any, arrays: Any) -> Any:
    match value:
        case {"array": key}:
            return arrays[key]
        case {"dict": items}:
            return {name: _decode(item, arrays) for name, item in items.items()}
        case {"names": items}:
            return np.array(items, dtype=object)
        case {"list": items}:
            return [_decode(item, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, arrays) for item in items)
    return value


def _own_class(model: Any) -> Any:
    """The estimator of unmix as which ``model`` is stored: its class, or the one that this extends."""
    for cls in type(model).__mro__:
        if cls.__module__.startswith("unmix.") and cls.__name__ in unmix._STORED:
            return cls
        if "transform" in vars(cls):
            break
    raise ValueError(
        f"A model file holds no code, and {type(model).__name__} has its own transform. Pickle it."
    )


def _from_format_1(model: Any) -> None:
    """Format 1 lacks ``status_``. Its ICA used densities, and FastICA without a start rejected outliers."""
    if type(model).__name__ == "FastICA":
        model.outliers = "auto" if model.w_init is None and model.whiten is not False else None
    if type(model).__name__ == "ICA":
        model.time_structure, model.tile_shape_ = False, None
        model.orthogonal, model.signs, model.modules_, model.stability_ = False, "pattern", False, None
        model.source_models_ = np.full(model.n_components_, "densities")
    if hasattr(model, "converged_"):
        model.status_ = "converged" if model.converged_ else "out of steps"


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write the parameters and fitted attributes of ``model`` to exactly ``path``."""
    estimator = _own_class(model)
    parameters = {name: getattr(model, name) for name in estimator().get_params(False)}
    arrays: dict[str, Any] = {}
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_") and name[0] != "_"}
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": f"unmix {unmix.__version__}",
        "estimator": estimator.__name__,
        "parameters": {name: _encode(value, name, arrays) for name, value in parameters.items()},
        "fitted": {name: _encode(value, name, arrays) for name, value in fitted.items()},
    }
    with staged(Path(path).parent) as draft, (draft.folder / Path(path).name).open("wb") as file:
        np.savez(file, header=np.array(json.dumps(header)), **arrays)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")
    with np.load(path, allow_pickle=False) as arrays:
        return json.loads(str(arrays["header"])), dict(arrays)


def _require_finite_output(model: Any) -> None:
    """Refuse a model whose NaN or infinity is in its weights, and not just among the facts of its fit."""
    n_channels = model.n_features_in_
    noise = np.random.default_rng(0).normal(size=(min(2**14, 2**22 // n_channels), n_channels))
    with warnings.catch_warnings(action="ignore"):
        results = [model.transform(noise), getattr(model, "mixing_", 0)]
    if not all(np.isfinite(result).all() for result in results):
        raise ValueError("its weights hold NaN or infinity, so it is damaged. Fit it again")


def load_model(path: str | os.PathLike[str]) -> Any:
    """Open a model that ``save`` wrote, in this or any earlier release. No code in the file is run."""
    try:
        header, arrays = _read(Path(path))
        if header["format_version"] > FORMAT_VERSION or header["estimator"] not in unmix._STORED:
            raise ValueError(
                f"it holds a {header['estimator']!r} in format {header['format_version']}, "
                "which this release does not know. Upgrade unmix"
            )
        parameters = _decode({"dict": header["parameters"]}, arrays)
        model = getattr(unmix, header["estimator"])(**parameters)
        fitted = _decode({"dict": header["fitted"]}, arrays)
        vars(model).update({name: value for name, value in fitted.items() if name.endswith("_")})
        if not hasattr(model, "n_components_"):
            raise KeyError("n_components_")
        if header["format_version"] == 1:
            _from_format_1(model)
        if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind in "fc"):
            _require_finite_output(model)
    except (zipfile.BadZipFile, EOFError, RuntimeError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not an unmix model file, or is damaged ({error}).") from error
    except ValueError as error:
        raise ValueError(f"Cannot open the model {path}: {error}.") from error
    return model
