"""The table of file formats. Adding a format means adding a row here, and a module for it."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from ._recording import reading


@dataclass(frozen=True)
class Format:
    """One file format. Functions are named, not imported, so that a file loads only its own libraries.

    Attributes
    ----------
    names : tuple of str
        What ``Recording.format`` may say.
    suffixes : str
        Of its main file, between spaces.
    reader : str
        ``read(path, options)``, or ``read(paths, options)`` if it takes ``several`` files.
    writer : str, optional
        ``write(recording, changes, path)``, which keeps everything but the changed channels.
    obstacle : str, optional
        ``obstacle(recording, path)``: why the writer cannot write this one, if it cannot.
    companions : str
        The suffixes of the files that go with the main file.
    options : str
        Which of ``variable``, ``transpose``, ``decimal`` and ``image_shape`` its reader takes.
    several : bool
        Whether each channel may be a file of its own.
    facts : str, optional
        ``facts(recording)``: what else of the file belongs in a FIF file, such as its start and its filters.
    """

    names: tuple[str, ...]
    suffixes: str
    reader: str
    writer: str | None = None
    obstacle: str | None = None
    companions: str = ""
    options: str = ""
    several: bool = False
    facts: str | None = None


def load(function: str) -> Callable[..., Any]:
    """The function that a ``Format`` names as ``module:function``."""
    module, name = function.split(":")
    return getattr(import_module(f".{module}", __package__), name)


_BY_MNE = "_biosignals.vendors:read_by_mne"
TEXT = Format(
    ("text",),
    ".csv .tsv .txt .tab .dat",
    "_tables.text:read_text",
    "_tables.writing:rewrite_table",
    options="transpose decimal",
)
FIF = Format(
    ("FIF",),
    ".fif .fif.gz",
    "_biosignals.fif:read_fif",
    "_biosignals.fif:write_fif",
    "_biosignals.fif:obstacle",
)
NIFTI = Format(("NIfTI",), ".nii .nii.gz", "_nifti:read_nifti")
OTHER_MNE = Format((), ".ahdr .dap .rs3 .lay .dpa .cef .asc", _BY_MNE)  # and whatever else is binary
FORMATS = (
    TEXT,
    Format(
        ("spreadsheet",),
        ".xlsx .xlsm .xlsb .xls .ods",
        "_tables.typed:read_spreadsheet",
        options="variable transpose decimal",
    ),
    Format(("Parquet",), ".parquet .pq", "_tables.typed:read_parquet", options="decimal"),
    Format(
        ("NumPy",),
        ".npy",
        "_arrays:read_npy",
        "_arrays:rewrite_npy",
        "_arrays:obstacle",
        options="transpose image_shape",
    ),
    Format(("NumPy archive",), ".npz", "_arrays:read_npz", options="variable transpose image_shape"),
    Format(
        ("MATLAB",),
        ".mat",
        "_arrays:read_mat",
        "_arrays:rewrite_mat",
        "_arrays:obstacle_to_mat",
        options="variable transpose image_shape",
    ),
    Format((), ".wav .flac .ogg .aif .aiff .mp3 .w64 .rf64 .caf", "_audio:read_audio", several=True),
    Format(("image",), ".png .jpg .jpeg .tif .tiff .bmp .webp", "_images:read_images", several=True),
    Format(("ENVI",), ".hdr", "_images:read_envi", companions=".img .bil .bip .bsq .raw .dat"),
    Format(
        ("EDF", "BDF"),
        ".edf .bdf",
        "_biosignals.edf:read_edf",
        "_biosignals.edf:write_edf",
        facts="_biosignals.edf:facts",
    ),
    Format(
        ("WFDB",),
        ".hea",
        "_biosignals.wfdb:read_wfdb",
        "_biosignals.wfdb:write_wfdb",
        "_biosignals.wfdb:obstacle",
        companions=".dat",
        facts="_biosignals.wfdb:facts",
    ),
    Format(
        ("BrainVision",),
        ".vhdr",
        "_biosignals.brainvision:read_brainvision",
        "_biosignals.brainvision:write_brainvision",
        "_biosignals.brainvision:obstacle",
        companions=".eeg .vmrk .dat",
    ),
    Format(
        ("EEGLAB",),
        ".set",
        "_biosignals.eeglab:read_eeglab",
        "_biosignals.eeglab:write_eeglab",
        "_biosignals.eeglab:obstacle",
        companions=".fdt",
    ),
    Format((), ".dap .lay", _BY_MNE, companions=".dat"),
    Format(("XDF",), ".xdf .xdfz .xdf.gz", "_biosignals.xdf:read_xdf", options="variable"),
    NIFTI,
    FIF,
    OTHER_MNE,
)
_FOLDERS = (".mff", ".ds")  # recordings that are folders of files
_ALSO_ALONE = (".dat", ".eeg", ".raw")  # companions of one format, and main files of another
_BIOSIGNALS = (
    ".edf .bdf .gdf .vhdr .ahdr .set .fif .xdf .xdfz .hea .cnt .cdt .dap .lay .nxe .sqd .con .raw "
    ".nwb .kdf"  # BIDS has these, so a study says that it cannot read them
)
_TABLES = ".csv .tsv .txt .parquet .mat .npy"
# MNE's other files, and the later parts of a large one, which it reads with the first.
_NO_RAW_FIF = re.compile(
    r"(?:[-_](?:ave|cov|ica|trans|fwd|inv|src|bem|sol|eve|proj|annot)|(?:raw|sss|eeg|meg|epo)-\d+)\.fif"
)


def format_named(name: str) -> Format | None:
    """The row for a ``Recording.format``."""
    return next((format for format in FORMATS if name in format.names), None)


def has_suffix(path: Path, format: Format) -> bool:
    return path.name.lower().endswith(tuple(format.suffixes.split()))


def main_file(path: Path) -> Path:
    """The file to open when the user names ``path``, which may be one of its companions."""
    if not path.exists() and path.with_name(f"{path.name}.hea").exists():  # WFDB records go by this name
        return path.with_name(f"{path.name}.hea")
    if not path.exists():
        raise FileNotFoundError(f"Cannot read {path}. There is no such file.")
    if path.is_dir() and not path.suffix:
        raise IsADirectoryError(f"Cannot read {path}. It is a folder: name the files in it.")
    if path.is_file() and not path.stat().st_size:
        raise ValueError(f"Cannot read {path}. It is empty.")
    if path.parent.suffix.lower() in _FOLDERS and path.suffix.lower() in (".bin", ".xml", ".meg4", ".res4"):
        return path.parent
    if path.suffix == ".head" and path.with_suffix(".data").is_file():  # .data is also a suffix of tables
        return path.with_suffix(".data")
    owners = [format for format in FORMATS if path.suffix.lower() in format.companions.split()]
    headers = [path.with_suffix(suffix) for format in owners for suffix in format.suffixes.split()]
    beside = path.with_name(f"{path.name}.hdr")  # ENVI's other convention, as in x.img.hdr
    header = next(filter(Path.is_file, [*headers, beside] if headers or not path.suffix else []), None)
    if header is None and headers and path.suffix.lower() not in _ALSO_ALONE:
        raise FileNotFoundError(f"Cannot read {path}. Its header {headers[0].name} is missing.")
    return header or path


def format_of(path: Path) -> Format:
    """The format of a main file: by its suffix or, where formats share that, by its first bytes."""
    suffix, start = path.suffix.lower(), b""
    if path.is_file():
        with reading(path), path.open("rb") as file:
            start = file.read(4096)
    if suffix == ".hdr" and not start.startswith(b"ENVI"):
        return OTHER_MNE
    if suffix == ".dat" and b"\0" in start and not start.startswith(b"\xff\xfe"):
        if not start.startswith((b"BCI2000", b"HeaderLen")):
            raise ValueError(
                f"Cannot read {path}. It is binary, and its header, "
                f"such as {path.stem}.hea or {path.stem}.hdr, is missing."
            )
        return OTHER_MNE
    if suffix == ".eeg" and not start[:6].replace(b"-", b"").isalnum():  # Nihon Kohden's names its device
        raise FileNotFoundError(f"Cannot read {path}. Its header {path.stem}.vhdr is missing.")
    unknown = TEXT if start and b"\0" not in start else OTHER_MNE
    return next((format for format in FORMATS if has_suffix(path, format)), unknown)


def is_one_of_several(path: str | os.PathLike[str]) -> bool:
    """Whether this is a sound or an image, which may be one channel of a recording."""
    return any(format.several and has_suffix(Path(path), format) for format in FORMATS)


def eeg_file_kind(path: Path) -> Literal["biosignal", "table"] | None:
    """By its name, whether this is the main file of a biosignal, or a table or array that may hold one."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        return "biosignal" if suffix in (*_FOLDERS, ".mefd") else None
    if suffix == ".fif" and _NO_RAW_FIF.search(path.name):
        return None
    if suffix == ".eeg":  # Nihon Kohden's, or a companion
        return None if any(path.parent.glob("*.[va]hdr")) else "biosignal"
    if path.name.startswith(("c,rf", "e,rf", "hc,rf")) or (
        suffix == ".data" and path.with_suffix(".head").exists()
    ):
        return "biosignal"  # BTi's and Nicolet's
    return "biosignal" if suffix in _BIOSIGNALS.split() else "table" if suffix in _TABLES.split() else None
