"""What file names say: the format, the stem and the BIDS subject."""

import re
from pathlib import Path

NIBABEL_SUFFIXES = (".nii.gz", ".nii", ".hdr.gz", ".img.gz", ".hdr", ".img", ".mgz", ".mgh")
VOLUME_SUFFIXES = (*NIBABEL_SUFFIXES, ".npy", ".npz")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
RAW_SUFFIXES = (".h5", ".hdf5", ".mrd", ".ismrmrd", ".cfl", ".mat")
SUFFIXES = (*VOLUME_SUFFIXES, *RAW_SUFFIXES, *DICOM_SUFFIXES, ".zip")


def suffix_of(path: Path) -> str:
    """The known format extension that the name ends in, in lower case, or nothing."""
    name = path.name.lower()
    return next((suffix for suffix in SUFFIXES if name.endswith(suffix)), "")


def stem_of(path: Path) -> str:
    """The name without its format's extensions. A DICOMDIR stands for its folder."""
    path = path.resolve() if path.name in ("", "..") else path.absolute()
    name = path.parent.name if path.name.upper() == "DICOMDIR" else path.name
    return name[: len(name) - len(suffix_of(path))] or "scan"


def beside(path: Path, suffix: str) -> Path:
    """The file of the same stem with this extension, in either letter case and packed or not. It may be absent."""
    spellings = [stem_of(path) + case(suffix + end) for end in ("", ".gz") for case in (str.lower, str.upper)]
    found = (path.with_name(name) for name in spellings if path.with_name(name).exists())
    return path if suffix_of(path).startswith(suffix) else next(found, path.with_name(spellings[0]))


def pair_of(path: Path) -> tuple[Path, Path]:
    """The `.hdr` and the `.img` that `path` is one of."""
    return beside(path, ".hdr"), beside(path, ".img")


def is_second_of_pair(path: Path) -> bool:
    """The `.img` of an `.hdr`, or the `.hdr` of a `.cfl`, which is read through the other."""
    return (suffix_of(path).startswith(".img") and beside(path, ".hdr").exists()) or _is_bart_header(path)


def _is_bart_header(path: Path) -> bool:
    return suffix_of(path) == ".hdr" and beside(path, ".cfl").exists()


def may_be_raw(path: Path) -> bool:
    return suffix_of(path) in RAW_SUFFIXES or _is_bart_header(path)


def bids_subject(path: Path) -> str:
    match = re.match(r"sub-[A-Za-z0-9]+", path.name)
    return match[0] if match else ""


def bids_session(path: Path) -> str:
    """The session in a BIDS file name, such as `ses-02`, or nothing."""
    match = re.search(r"(?<![A-Za-z0-9])ses-[A-Za-z0-9]+", path.name)
    return match[0] if match else ""


def is_clutter(name: str) -> bool:
    """Hidden files, and the resource forks that macOS adds to archives and memory sticks."""
    return name.startswith(".") or name == "__MACOSX"


def natural_order(text: object) -> list[tuple[int, str]]:
    """A sort key that puts `scan2` before `scan10`."""
    return [(int(part), "") if part.isdecimal() else (-1, part.lower()) for part in re.split(r"(\d+)", str(text))]
