"""Sets of images, and hyperspectral cubes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, TiffImagePlugin

from .._utils.extras import require
from .._utils.threads import parallel_map
from ._arrays import from_cube
from ._recording import Options, Recording, Unreadable, reading, require_size, sort_out

_GEOGRAPHY = ("map info", "coordinate system string", "projection info")


def _require_all_bands(image: Image.Image) -> None:
    """Refuse a TIFF with bands beyond its colours and its transparency, which Pillow would drop."""
    if 0 in getattr(image, "tag_v2", {}).get(TiffImagePlugin.EXTRASAMPLES, ()):
        raise Unreadable("It has more bands than colours. Save it as ENVI, or as an array in .npy.")


def _pixels(path: Path, notes: list[str]) -> np.ndarray:
    """The image as ``(pages, rows, columns)`` or ``(pages, rows, columns, 3)``, without transparency."""
    with reading(path), Image.open(path) as image:
        _require_all_bands(image)
        grey = image.mode in ("L", "I", "F") or image.mode.startswith("I;")
        if not grey and any(";16" in str(tile.args) for tile in image.tile):
            notes.append(
                f"{path.name} was read at 8 of its 16 bits. For all 16, give each colour as an image."
            )
        frames = [image] if image.format == "MPO" else ImageSequence.Iterator(image)  # a photo's previews
        pages = np.array([ImageOps.exif_transpose(page if grey else page.convert("RGB")) for page in frames])
    return pages[..., 0] if not grey and (pages == pages[..., :1]).all() else pages


def read_images(paths: Sequence[Path], options: Options) -> Recording:
    """Each image is a channel. A single colour image gives three: red, green and blue."""
    images, names, notes = list[np.ndarray](), list[str](), list[str]()
    for path, pages in zip(paths, parallel_map(partial(_pixels, notes=notes), paths), strict=True):
        if images and pages[0].shape != images[0].shape:
            sizes = [" x ".join(map(str, image.shape)) for image in (pages[0], images[0])]
            raise ValueError(f"{path} has {sizes[0]} values, and {paths[0]} has {sizes[1]}. They must match.")
        images += list(pages)
        names += [path.stem] if len(pages) == 1 else [f"{path.stem} {page}" for page in range(len(pages))]
    if len(images) == 1 and images[0].ndim == 3:
        images, names = list(np.moveaxis(images[0], 2, 0)), ["red", "green", "blue"]
    signals, aside = sort_out(names, options.roles(names, [None] * len(names)))
    return Recording(
        np.column_stack([images[j].ravel() for j in signals]),
        [names[j] for j in signals],
        "images",
        "image",
        aside=aside,
        notes=sorted(notes),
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
        file = Path(image.filename)
        require_size(file, image.offset + image.sample_size * int(np.prod(image.shape)))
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
    maps = sources.reshape(*(recording.image_shape or ()), -1)

    def save(k: int) -> None:
        levels = to_levels(maps[..., k], np.uint8 if maps.ndim == 4 else np.uint16)
        Image.fromarray(levels).save(folder / f"source_{k}.png", compress_level=1)

    parallel_map(save, range(maps.shape[-1]))
    if recording.format == "ENVI":
        names = {"band names": [f"source_{k}" for k in range(maps.shape[2])]}
        envi = require("spectral.io.envi", "imaging")
        envi.save_image(
            str(folder / "sources.hdr"), maps, dtype=np.float32, metadata=recording.origin | names
        )
    elif recording.kind == "cube":
        np.save(folder / "sources.npy", maps)
