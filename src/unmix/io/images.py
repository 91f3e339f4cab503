"""Sets of images, and hyperspectral cubes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._core.extras import require
from .arrays import from_cube
from .errors import reading
from .recording import Options, Recording, SetAside, signal_places

_GEOGRAPHY = ("map info", "coordinate system string", "projection info")


def _pixels(path: Path) -> np.ndarray:
    """The image as ``(pages, rows, columns)`` or ``(pages, rows, columns, 3)``, without transparency."""
    imageio = require("imageio.v3", "imaging")
    with reading(path):
        pages = np.array(list(imageio.imiter(path, plugin="pillow", rotate=True)))
    if pages.ndim == 4:
        pages = pages[..., : 1 if pages.shape[3] < 3 else 3]
        return pages[..., 0] if (pages == pages[..., :1]).all() else pages
    return pages


def read_images(paths: Sequence[Path], options: Options) -> Recording:
    """Each image is a channel. A single colour image gives three: red, green and blue."""
    images, names = list[np.ndarray](), list[str]()
    for path in paths:
        pages = _pixels(path)
        if images and pages[0].shape != images[0].shape:
            sizes = [" x ".join(map(str, image.shape)) for image in (pages[0], images[0])]
            raise ValueError(f"{path} has {sizes[0]} values, and {paths[0]} has {sizes[1]}. They must match.")
        images += list(pages)
        names += [path.stem] if len(pages) == 1 else [f"{path.stem} {page}" for page in range(len(pages))]
    if len(images) == 1 and images[0].ndim == 3:
        images, names = list(np.moveaxis(images[0], 2, 0)), ["red", "green", "blue"]
    roles = options.roles(names, [None] * len(names))
    signals = signal_places(roles)
    return Recording(
        np.column_stack([images[j].ravel() for j in signals]),
        [names[j] for j in signals],
        "images",
        "image",
        aside=[SetAside(names[j], j, role, None) for j, role in enumerate(roles) if role],
        image_shape=images[0].shape,
    )


def read_envi(path: Path, options: Options) -> Recording:
    envi = require("spectral.io.envi", "imaging")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of keys in capitals
        try:
            image = envi.open(str(path.absolute()))
        except envi.EnviDataFileNotFoundError as error:
            raise FileNotFoundError(f"Its companion file, such as {path.stem}.img, is missing.") from error
    with image.fid:
        file, needed = Path(image.filename), image.offset + image.sample_size * int(np.prod(image.shape))
        if (size := file.stat().st_size) < needed:
            raise ValueError(
                f"Its data file {file.name} is truncated: it holds {size:,} of {needed:,} bytes."
            )
        cube = np.array(image.open_memmap(interleave="bip"), order="C")
    recording = from_cube(cube, options, "ENVI", image.bands.centers, image.metadata.get("bbl"))
    if "data ignore value" in image.metadata:
        pixels, blank = np.asarray(recording.data), float(image.metadata["data ignore value"])
        if (missing := (pixels == blank).all(axis=1)).any():
            recording = replace(recording, data=np.where(missing[:, None], np.nan, pixels))
    origin = {key: image.metadata[key] for key in _GEOGRAPHY if key in image.metadata}
    return replace(recording, paths=(file,), origin=origin)


def to_levels(image: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """The image stretched over the whole range of ``dtype``. Pixels without a value are black."""
    low, high = np.nanmin(image), np.nanmax(image)
    return np.rint(np.nan_to_num((image - low) / (high - low or 1)) * np.iinfo(dtype).max).astype(dtype)


def write_images(folder: Path, sources: np.ndarray, recording: Recording) -> None:
    """Write each source as ``source_N.png``, and a cube's sources also as a cube of exact values."""
    from PIL import Image

    maps = sources.reshape(*(recording.image_shape or ()), -1)
    for k, image in enumerate(np.moveaxis(maps, -1, 0)):
        levels = to_levels(image, np.uint8 if image.ndim == 3 else np.uint16)
        Image.fromarray(levels).save(folder / f"source_{k}.png", compress_level=1)
    if recording.format == "ENVI":
        names = {"band names": [f"source_{k}" for k in range(maps.shape[2])]}
        envi = require("spectral.io.envi", "imaging")
        envi.save_image(
            str(folder / "sources.hdr"), maps, dtype=np.float32, metadata=recording.origin | names
        )
    elif recording.kind == "cube":
        np.save(folder / "sources.npy", maps)
