"""What file names say: the format, the stem, and the BIDS subject and session."""

import os
import re
from pathlib import Path

NIBABEL_SUFFIXES = (".nii.gz", ".nii", ".hdr.gz", ".img.gz", ".hdr", ".img", ".mgz", ".mgh")
VOLUME_SUFFIXES = (*NIBABEL_SUFFIXES, ".npy", ".npz")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
RAW_SUFFIXES = (".h5", ".hdf5", ".mrd", ".ismrmrd", ".cfl", ".mat")
SUFFIXES = (*VOLUME_SUFFIXES, *RAW_SUFFIXES, *DICOM_SUFFIXES, ".zip")

_SUBJECT = re.compile(r"sub-[A-Za-z0-9]+")
_SESSION = re.compile(r"(?<![A-Za-z0-9])ses-[A-Za-z0-9]+")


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
    if suffix_of(path).startswith(suffix):
        return path
    endings = (suffix.lower(), suffix.upper(), f"{suffix}.gz".lower(), f"{suffix}.gz".upper())
    candidates = [path.with_name(stem_of(path) + ending) for ending in endings]
    return next((candidate for candidate in candidates if candidate.exists()), candidates[0])


def pair_of(path: Path) -> tuple[Path, Path]:
    """The `.hdr` and the `.img` that `path` is one of."""
    return beside(path, ".hdr"), beside(path, ".img")


def is_second_of_pair(path: Path) -> bool:
    """Whether the file is read through another: the `.img` of an `.hdr`, or the `.hdr` of a `.cfl`."""
    return (suffix_of(path).startswith(".img") and beside(path, ".hdr").exists()) or _is_bart_header(path)


def _is_bart_header(path: Path) -> bool:
    return suffix_of(path) == ".hdr" and beside(path, ".cfl").exists()


def may_be_raw(path: Path) -> bool:
    """Whether the file is of a format that can hold k-space, other than NumPy's."""
    return suffix_of(path) in RAW_SUFFIXES or _is_bart_header(path)


def bids_subject(path: Path) -> str:
    """The subject that a BIDS file name starts with, such as `sub-01`, or nothing."""
    match = _SUBJECT.match(path.name)
    return match[0] if match else ""


def bids_session(path: Path) -> str:
    """The BIDS session that a file is of, such as `ses-02`, or nothing.

    The file's name counts first, then its folder and the one above, as in `sub-01/ses-02/anat/T1w.nii`.
    A folder further up is no part of that layout, and says nothing about the file.
    """
    if match := _SESSION.search(path.name):
        return match[0]
    # Links are not followed: DataLad keeps the file behind each link in a store outside the tree.
    folders = Path(os.path.normpath(path.absolute())).parents
    return next((folder.name for folder in folders[:2] if _SESSION.fullmatch(folder.name)), "")


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or is one of the resource forks that macOS adds to archives and sticks."""
    return name.startswith(".") or name == "__MACOSX"


def natural_order(text: object) -> list[tuple[int, str]]:
    """A sort key that puts `scan2` before `scan10`."""
    parts = re.split(r"(\d+)", str(text))
    return [(int(part), "") if part.isdecimal() else (-1, part.lower()) for part in parts]
