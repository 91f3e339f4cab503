"""The record of what made an output: version, settings, the input's hash, and what was removed.

It holds no folder's name, which may be a patient's, and no date, so that a repeated run gives the same files.
"""

import hashlib
import json
import os
import platform
from collections.abc import Iterable, Mapping
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from .._backend import Samples, read_in_chunks
from .._utils.plain import plain_json
from ..io import Recording

SIDECAR = "provenance.json"
# What the line's first words say; names of files, which would travel with a renamed one; and long lists.
_NOT_IN_HISTORY = {
    "software",
    "version",
    "job",
    "name",
    "montage",
    "mask",
    "channels",
    "set_aside",
    "names",
    "types",
}
_LIBRARIES = ("numpy", "scipy", "numba")  # those that the numbers depend on


@lru_cache(1024)
def _sha256(path: Path, *state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hashed_file(path: Path, name: str) -> dict[str, Any]:
    state = path.stat()
    digest = _sha256(path.resolve(), state.st_size, state.st_mtime_ns, state.st_ctime_ns)
    return {"name": name, "bytes": state.st_size, "sha256": digest}


def hashed_files(paths: Iterable[Path]) -> list[dict[str, Any]]:
    """The name, size and SHA-256 of each file, and of each file in a recording that is a folder."""
    return [
        _hashed_file(file, file.relative_to(path.parent).as_posix())
        for path in paths
        for file in (sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path])
    ]


def hashed_samples(data: Samples) -> dict[str, Any]:
    """For data from memory: its shape and type, and the SHA-256 of its values, row after row."""
    digest = hashlib.sha256()
    for _, block in read_in_chunks(data):
        digest.update(np.ascontiguousarray(block).data)
    return {"name": None, "shape": list(data.shape), "dtype": str(data.dtype), "sha256": digest.hexdigest()}


def hashed_input(recording: Recording) -> list[dict[str, Any]]:
    """The recording's files; or its samples, if it came from none or they are gone."""
    if recording.paths and all(path.exists() for path in recording.paths):
        return hashed_files(recording.paths)
    return [hashed_samples(recording.data)]


def _shareable(value: Any) -> Any:
    """A setting as it may be passed on: a path without its folders, and an array by its hash."""
    if isinstance(value, os.PathLike) or (isinstance(value, str) and Path(value).parent != Path()):
        return Path(value).name
    if isinstance(value, np.ndarray) and value.size > 64:
        return hashed_samples(value.reshape(len(value), -1))
    is_plain = value is None or isinstance(value, str | int | float | list | tuple | dict | range)
    return value if is_plain or hasattr(value, "tolist") else getattr(value, "__name__", type(value).__name__)


def record(
    job: str,
    model: Any,
    inputs: list[dict[str, Any]],
    settings: Mapping[str, Any],
    removed: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The record of a ``job``, such as "clean", in JSON's types. ``inputs`` are hashed already."""
    parameters = {name: value for name, value in model.get_params(False).items() if name != "verbose"}
    environment = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    return plain_json(
        {
            "software": "unmix",
            "version": __version__,
            "environment": environment,
            "job": job,
            "inputs": inputs,
            "method": type(model).__name__,
            "n_components": model.n_components_,
            "parameters": {name: _shareable(value) for name, value in parameters.items()},
            "settings": {name: _shareable(value) for name, value in settings.items()},
            "removed": removed,
        }
    )


def chosen_parameters(record: Mapping[str, Any], model: Any) -> dict[str, Any]:
    """Those of the recorded parameters of ``model`` that are not its defaults."""
    defaults = plain_json(type(model)().get_params(False))
    return {name: value for name, value in record["parameters"].items() if value != defaults.get(name)}


def _brief(value: Any) -> Any:
    if not isinstance(value, dict):
        return list(map(_brief, value)) if isinstance(value, list) else value
    return {name: _brief(item) for name, item in value.items() if name not in _NOT_IN_HISTORY}


def history_line(record: Mapping[str, Any]) -> str:
    """The record as one line of ASCII, for a format's own history. It names no file."""
    return f"unmix {record['version']} {record['job']} {json.dumps(_brief(dict(record)))}"


def sidecar_path(output: Path) -> Path:
    """``clean.edf.provenance.json`` for ``clean.edf``."""
    return output.with_name(f"{output.name}.{SIDECAR}")


def write_sidecar(path: Path, record: Mapping[str, Any], command: str | None = None) -> None:
    """Write the record, with the ``command`` that was typed."""
    path.write_text(json.dumps({**record, "command": command}, indent=2) + "\n", encoding="utf-8")


def read_sidecar(path: Path) -> dict[str, Any] | None:
    """The record at ``path``, or None if there is none of unmix."""
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return found if isinstance(found, dict) and found.get("software") == "unmix" else None


def same_inputs(record: Mapping[str, Any], inputs: list[dict[str, Any]]) -> bool:
    """Whether ``record`` was made from these hashed ``inputs``, under whatever names."""
    return [item["sha256"] for item in record.get("inputs", [])] == [item["sha256"] for item in inputs]
