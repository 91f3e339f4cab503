"""NIfTI: runs of fMRI, read a few volumes at a time, and images on their grid."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import select_columns, slices
from .._utils.extras import require
from .._utils.threads import parallel_map
from ._formats import NIFTI, has_suffix, main_file
from ._recording import Options, Recording, Unreadable, numbered, reading, sort_out

MAX_RUN_VALUES = 2**32
"""A run of the Human Connectome Project has a quarter of this."""

_BLOCK_VALUES = 2**21
_MILLIMETRES = {"meter": 1e3, "micron": 1e-3}
_SECONDS = {"msec": 1e-3, "usec": 1e-6}
_LONGEST_TR = 50  # seconds: a header that says more means milliseconds


def _nibabel() -> Any:
    return require("nibabel", "fmri")


def is_nifti(source: Any) -> bool:
    """Whether ``source`` is the path of a NIfTI file, or an image of nibabel's."""
    if isinstance(source, str | os.PathLike):
        return has_suffix(Path(source), NIFTI)
    return hasattr(source, "dataobj") and hasattr(source, "affine")


def nifti_stem(name: str) -> str:
    """A file's name without ``.nii`` or ``.nii.gz``."""
    return Path(name[:-3] if name.lower().endswith(".gz") else name).stem


@dataclass(frozen=True)
class Grid:
    """Where the voxels are: the shape of one volume, and the affine from their indices to the world."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def orientation(self) -> str:
        """The directions of the three axes, such as "RAS"."""
        return "".join(code or "?" for code in _nibabel().aff2axcodes(self.affine))

    def difference(self, other: "Grid") -> str | None:
        """In a few words, how this grid differs from ``other``, if it does."""
        own, others = (np.linalg.norm(grid.affine[:3, :3], axis=0) for grid in (self, other))
        if self.shape != other.shape:
            return f"its shape is {_by(self.shape)} voxels, not {_by(other.shape)}"
        if not np.allclose(own, others, rtol=1e-3):
            return f"its voxel size is {_by(own)}, not {_by(others)}"
        if self.orientation != other.orientation:
            return f"its orientation is {self.orientation}, not {other.orientation}"
        corners = np.vstack([np.indices((2, 2, 2)).reshape(3, -1) * np.c_[list(self.shape)], np.ones(8)])
        shift = np.linalg.norm((self.affine - other.affine) @ corners, axis=0).max()
        if shift > 0.01 * own.min():  # more than the rounding of a header
            return f"its affine is shifted or rotated, by up to {shift:.3g} mm"
        return None


def _by(sizes: Any) -> str:
    return " x ".join(f"{size:.4g}" for size in sizes)


@dataclass(frozen=True, eq=False)
class Volumes:
    """A NIfTI image of three or four dimensions. Only its header is in memory.

    Attributes
    ----------
    image : nibabel image
    path : Path or None
        None for an image that the caller opened or made.
    """

    image: Any
    path: Path | None

    @classmethod
    def open(cls, source: Any) -> "Volumes":
        """From a path or an image of nibabel's."""
        if isinstance(source, Volumes):
            return source
        if not is_nifti(source):
            what = source if isinstance(source, str | os.PathLike) else f"This {type(source).__name__}"
            raise ValueError(f"{what} is no NIfTI image (.nii or .nii.gz).")
        path = main_file(Path(source)) if isinstance(source, str | os.PathLike) else None
        with reading(path) if path else nullcontext():
            return cls(_checked(_nibabel().load(path) if path else source), path)

    @property
    def name(self) -> str:
        return Path(self.file or "the image").name

    @property
    def file(self) -> Path | None:
        """Its file, also where the caller opened that."""
        name = self.image.get_filename()
        return Path(name) if name else None

    @property
    def grid(self) -> Grid:
        affine = self.image.affine
        return Grid(self.image.shape[:3], self.image.header.get_best_affine() if affine is None else affine)

    @property
    def n_volumes(self) -> int:
        return (*self.image.shape, 1)[3]

    @property
    def _units(self) -> tuple[str, str]:
        header = self.image.header
        return header.get_xyzt_units() if hasattr(header, "get_xyzt_units") else ("unknown", "unknown")

    @property
    def voxel_size(self) -> np.ndarray:
        """In millimetres."""
        return np.linalg.norm(self.grid.affine[:3, :3], axis=0) * _MILLIMETRES.get(self._units[0], 1)

    @property
    def t_r(self) -> float | None:
        """The repetition time in seconds, if the header gives one."""
        step = float((*self.image.header.get_zooms(), 0)[3]) * _SECONDS.get(self._units[1], 1)
        if not 0 < step < np.inf:
            return None
        return round(step / 1e3 if step > _LONGEST_TR else step, 6)

    @contextmanager
    def _values(self) -> Iterator[Any]:
        """The array's proxy. A file stays open meanwhile, or each block would unpack all before it."""
        proxy = self.image.dataobj
        if not _nibabel().is_proxy(proxy) or not isinstance(proxy.file_like, str):
            yield proxy
            return
        with _nibabel().openers.ImageOpener(proxy.file_like) as file:
            layout = (proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
            yield _nibabel().arrayproxy.ArrayProxy(file, layout, mmap=False, order=proxy.order)

    def _block(self, values: Any, volumes: slice) -> np.ndarray:
        with reading(self.path or Path(self.name)):
            return np.asarray(values[..., volumes] if values.ndim == 4 else values[...][..., None])

    def first(self, count: int) -> np.ndarray:
        """The first volumes as float32 ``(x, y, z, volumes)``, or all if there are fewer."""
        with self._values() as values:
            return self._block(values, slice(0, count)).astype(np.float32)

    def for_each_block(self, work: Callable[[slice, np.ndarray], None]) -> None:
        """Call ``work(volumes, values)`` on all volumes, a few at a time. One thread reads as others work."""
        blocks = slices(self.n_volumes, max(_BLOCK_VALUES // int(np.prod(self.grid.shape)), 1))
        waiting, lock = iter(blocks), threading.Lock()

        def next_block(_: slice) -> None:
            with lock:
                volumes = next(waiting)
                block = self._block(values, volumes)
            work(volumes, block)

        with self._values() as values:
            parallel_map(next_block, blocks)

    def like(self, values: np.ndarray, *, in_time: bool = False) -> Any:
        """An image of ``values`` in this one's space. Unless ``in_time``, its fourth axis is no time."""
        nibabel = _nibabel()
        kind = nibabel.Nifti2Image if isinstance(self.image, nibabel.Nifti2Image) else nibabel.Nifti1Image
        image = kind(values, self.grid.affine, self.image.header, dtype=values.dtype)
        if not in_time:
            image.header.set_xyzt_units(self._units[0], "unknown")
            image.header.set_zooms((*image.header.get_zooms()[:3], 1)[: values.ndim])
            image.header["cal_min"] = image.header["cal_max"] = 0
            image.header.extensions.clear()
        return image


def _checked(image: Any) -> Any:
    if not hasattr(image, "affine"):
        raise Unreadable("It holds surfaces (CIFTI), and unmix takes volumes.")
    if len(image.shape) not in (3, 4) or not all(image.shape):
        raise Unreadable(f"It has shape {_by(image.shape)}, and not three axes of space and one of time.")
    if image.get_data_dtype().kind not in "iuf":
        raise Unreadable(f"It holds values of type {image.get_data_dtype()}, which are not real numbers.")
    if np.prod(image.shape, dtype=float) > MAX_RUN_VALUES:
        raise Unreadable(f"It has {_by(image.shape)} values, and the limit is {MAX_RUN_VALUES:,}.")
    return image


def with_comment(image: Any, line: str) -> Any:
    """``image``, with this line added as a comment extension, where NIfTI keeps a history."""
    image.header.extensions.append(_nibabel().nifti1.Nifti1Extension("comment", line.encode()))
    return image


def image_on(grid: Grid, values: np.ndarray) -> Any:
    """A NIfTI image of ``values``, for which only the grid is known."""
    return _nibabel().Nifti1Image(values, grid.affine)


def upright(values: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """``values`` with their axes towards the right, the front and the top; and the voxel size along those."""
    orientations = _nibabel().orientations
    turn = orientations.io_orientation(grid.affine)
    size = np.linalg.norm(grid.affine[:3, :3], axis=0)
    return orientations.apply_orientation(values, turn), size[np.argsort(turn[:, 0])]


def read_nifti(path: Path, options: Options) -> Recording:
    """Each voxel is a sample, and each volume a channel."""
    run = Volumes(_checked(_nibabel().load(path)), path)
    voxels = np.asarray(run.image.dataobj, np.float32).reshape(-1, run.n_volumes)
    names = numbered("volume", run.n_volumes)
    kept, aside = sort_out(names, options.roles(names, [None] * len(names)), voxels.T.__getitem__)
    return Recording(
        select_columns(voxels, kept),
        [names[j] for j in kept],
        "volumes",
        "NIfTI",
        aside=aside,
        image_shape=run.grid.shape,
        origin=run.image,
    )
