"""Sets of images, and hyperspectral cubes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence, TiffImagePlugin, UnidentifiedImageError

from .._utils.extras import require
from .._utils.threads import parallel_map
from ._arrays import from_cube
from ._recording import Options, Recording, Unreadable, reading, require_size, sort_out

_INTERLEAVES = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}  # of rows, columns and bands
_GEOGRAPHY = ("map info", "coordinate system string", "projection info")


def _require_all_bands(image: Image.Image) -> None:
    """Refuse a TIFF with bands beyond its colours and its transparency, which Pillow would drop."""
    if 0 in getattr(image, "tag_v2", {}).get(TiffImagePlugin.EXTRASAMPLES, ()):
        raise Unreadable("It has more bands than colours. Save it as ENVI, or as an array in .npy.")


def _grey(page: Image.Image) -> np.ndarray:
    """A page's values. Pillow has no mode for signed bytes or for 32 bits without a sign, and wraps them."""
    values, tags = np.asarray(ImageOps.exif_transpose(page)), getattr(page, "tag_v2", {})
    signed = 2 in tags.get(TiffImagePlugin.SAMPLEFORMAT, ())
    if page.mode == "L" and signed:
        return values.view(np.int8)
    if page.mode == "I" and not signed and 32 in tags.get(TiffImagePlugin.BITSPERSAMPLE, ()):
        return values.view(np.uint32)
    return values


def _scientific_tiff(path: Path) -> np.ndarray:
    """The pages and bands of a TIFF with a type or a number of bands that Pillow does not open."""
    with require("tifffile", "imaging").TiffFile(path) as file:
        values, axes = file.asarray(), file.series[0].axes
    values = np.moveaxis(values, [axes.index("Y"), axes.index("X")], [-2, -1])
    return values.reshape(-1, *values.shape[-2:])


def _pixels(path: Path, notes: list[str]) -> np.ndarray:
    """The image as ``(pages, rows, columns)`` or ``(pages, rows, columns, 3)``, without transparency."""
    with reading(path):
        try:
            image = Image.open(path)
        except UnidentifiedImageError:
            with path.open("rb") as file:
                if file.read(4) not in TiffImagePlugin.PREFIXES:
                    raise
            return _scientific_tiff(path)
        with image:
            _require_all_bands(image)
            grey = image.mode in ("L", "I", "F") or image.mode.startswith("I;")
            if not grey and any(";16" in str(tile.args) for tile in image.tile):
                notes.append(
                    f"{path.name} was read at 8 of its 16 bits. For all 16, give each colour as an image."
                )
            frames = [image] if image.format == "MPO" else ImageSequence.Iterator(image)  # a photo's previews
            pages = np.array(
                [_grey(page) if grey else ImageOps.exif_transpose(page.convert("RGB")) for page in frames]
            )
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


def _calibrated(cube: np.ndarray, header: dict[str, Any]) -> np.ndarray:
    """The cube after the header's gains, offsets and scale, with NaN for its "data ignore value"."""
    missing: Any = cube == float(header["data ignore value"]) if "data ignore value" in header else np.False_
    if missing.any() and not cube[missing][0]:  # a zero is also a dark value, unless all bands have it
        usable = np.array(header.get("bbl", [1] * cube.shape[2]), bool)
        missing = missing[..., usable].all(axis=2, keepdims=True) | missing.all(axis=(0, 1))
    gains = np.array(header.get("data gain values", 1), float)
    offsets = np.array(header.get("data offset values", 0), float)
    scale = float(header.get("reflectance scale factor", 1)) or 1
    if (gains != 1).any() or offsets.any() or scale != 1:
        precision = np.result_type(cube.dtype, np.float32)
        cube = cube * (gains / scale).astype(precision) + (offsets / scale).astype(precision)
    return np.where(missing, np.nan, cube) if missing.any() else cube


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
        axes = _INTERLEAVES[image.metadata["interleave"].lower()]  # the library takes "Bil" for BSQ
        stored = np.memmap(file, image.dtype, "r", image.offset, tuple(image.shape[axis] for axis in axes))
    cube = _calibrated(np.array(stored.transpose(np.argsort(axes)), order="C"), image.metadata)
    recording = from_cube(cube, options, "ENVI", image.bands.centers, image.metadata.get("bbl"))
    pixels = np.asarray(recording.data)
    if "data ignore value" in image.metadata and (missing := np.isnan(pixels).any(axis=1)).any():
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
