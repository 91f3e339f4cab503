"""Small figures as SVG paths and data URLs. Hundreds of Matplotlib axes would take seconds."""

import base64
import hashlib
import io
from functools import cache
from importlib import resources

import jinja2
import numpy as np
import soundfile
from PIL import Image

from ..._utils.wording import printable
from ...io import HEADROOM, to_levels

WIDTH, HEIGHT = 1000, 100
"""The box in which paths are drawn. The page stretches it."""

DIVERGING = ((33, 102, 172), (146, 197, 222), (247, 247, 247), (244, 165, 130), (178, 24, 43))
RISING = ((247, 251, 255), (158, 202, 225), (49, 130, 189), (8, 48, 107))
VIRIDIS = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))
Colours = tuple[tuple[int, int, int], ...]


def _spelled_out(value: object) -> object:
    """Control characters in a name would be invisible, or turn the text around them backwards."""
    return printable(value) if type(value) is str else value


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_spelled_out,
    )


def template(name: str) -> jinja2.Template:
    """One of the pages beside this file. It escapes whatever it is given."""
    return _environment().get_template(name)


def script(name: str) -> tuple[str, str]:
    """One of the scripts beside this file, and the hash by which the page's policy admits it alone."""
    text = resources.files(__package__).joinpath(name).read_text("utf-8")
    return text, f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def path(x: np.ndarray, y: np.ndarray, low: float | None = None, high: float | None = None) -> str:
    """The points of a polyline that fills the box, from ``low`` at its foot to ``high`` at its top."""
    low, high = y.min() if low is None else low, y.max() if high is None else high
    across = (x - x.min()) / (np.ptp(x) or 1) * WIDTH
    down = HEIGHT - 2 - np.clip((y - low) / (high - low or 1), 0, 1) * (HEIGHT - 4)
    return "%.0f,%.1f " * len(x) % tuple(np.column_stack([across, down]).ravel().tolist())


def _data_url(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"


def colours_at(shares: np.ndarray, colours: Colours) -> np.ndarray:
    """Red, green and blue for each of ``shares``, on a scale that runs through ``colours`` from 0 to 1."""
    stops = np.linspace(0, 1, len(colours))
    return np.column_stack([np.interp(shares, stops, channel) for channel in np.transpose(colours)])


def heat_map(shares: np.ndarray, colours: Colours, n_levels: int = 63) -> str:
    """A PNG of values from 0 to 1, transparent where they are NaN."""
    palette = colours_at(np.arange(n_levels + 1) / (n_levels - 1), colours)
    levels = np.nan_to_num(np.rint(shares.clip(0, 1) * (n_levels - 1)), nan=n_levels)
    image, file = Image.fromarray(levels.astype(np.uint8)), io.BytesIO()
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(file, "png", transparency=n_levels)
    return _data_url("image/png", file)


def picture(values: np.ndarray, side: int) -> str:
    """A JPEG of at most ``side`` pixels a side, stretched so that a few extreme pixels do not grey it."""
    image = Image.fromarray(to_levels(values.clip(*np.nanquantile(values, [0.002, 0.998])), np.uint8))
    image.thumbnail((side, side))
    image.save(file := io.BytesIO(), "jpeg", quality=85)
    return _data_url("image/jpeg", file)


def photo(colour: np.ndarray, size: tuple[int, int]) -> str:
    """A JPEG of 8-bit ``(rows, columns, 3)``, resampled to this width and height."""
    image = Image.fromarray(colour).resize(size, Image.Resampling.BILINEAR)
    image.save(file := io.BytesIO(), "jpeg", quality=80)
    return _data_url("image/jpeg", file)


def sound(values: np.ndarray, rate: float, peak: float) -> str:
    """A WAV file in which ``peak`` is at full loudness."""
    gain = HEADROOM / (peak or 1)
    soundfile.write(file := io.BytesIO(), values * gain, round(rate), "PCM_16", format="WAV")
    return _data_url("audio/wav", file)
