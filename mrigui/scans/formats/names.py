"""What file names say: the format, the stem, and the BIDS subject and session."""

import os
import re
import struct
from collections.abc import Sequence
from pathlib import Path

NIBABEL_SUFFIXES = (".nii.gz", ".nii", ".hdr.gz", ".img.gz", ".hdr", ".img", ".mgz", ".mgh")
NRRD_SUFFIXES = (".seg.nrrd", ".seq.nrrd", ".nrrd", ".seg.nhdr", ".nhdr")
META_SUFFIXES = (".mha", ".mhd")
RESEARCH_SUFFIXES = (*NRRD_SUFFIXES, *META_SUFFIXES, ".par", ".head", ".mnc", ".mnc.gz")
"""The files that hold the header, in NRRD, MetaImage, PAR/REC, AFNI and MINC."""
_HEADERS_BY_DATA_SUFFIX = {
    **dict.fromkeys((".raw", ".raw.gz", ".zraw"), (".nhdr", ".mhd")),
    **dict.fromkeys((".brik", ".brik.gz", ".brik.bz2"), (".head",)),
    ".rec": (".par",),
}
VOLUME_SUFFIXES = (*NIBABEL_SUFFIXES, *RESEARCH_SUFFIXES, ".npy", ".npz")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima", ".dcm.gz", ".dicom.gz", ".ima.gz")
RAW_SUFFIXES = (".h5", ".hdf5", ".mrd", ".ismrmrd", ".cfl", ".mat", ".dat")
SUFFIXES = (*VOLUME_SUFFIXES, *RAW_SUFFIXES, *DICOM_SUFFIXES, *_HEADERS_BY_DATA_SUFFIX, ".zip")
DEPTH_IN_SUBJECT = 3
"""A scan lies at most this far down from a BIDS data set's root, as in `sub-01/ses-02/anat`."""

_PACKINGS = ("", ".gz", ".GZ", ".bz2")
_SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "System Volume Information", "$RECYCLE.BIN")
_TWIX_FIRST_SECTION = b"Config\0"
_TWIX_ENTRY = struct.Struct("<8xQ136x")
_TWIX_TABLE_BYTES = 8 + 64 * _TWIX_ENTRY.size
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
    endings = [cased + packing for packing in _PACKINGS for cased in (suffix.lower(), suffix.upper())]
    candidates = [path.with_name(stem_of(path) + ending) for ending in endings]
    return next(filter(os.path.exists, candidates), candidates[0])


def pair_of(path: Path) -> tuple[Path, Path]:
    """The `.hdr` and the `.img` that `path` is one of."""
    return beside(path, ".hdr"), beside(path, ".img")


def is_data_half(path: Path) -> bool:
    """Whether the name is that of bare voxels in a research format, such as a `.REC` or a `.raw`."""
    return suffix_of(path) in _HEADERS_BY_DATA_SUFFIX


def headers_beside(path: Path) -> list[Path]:
    """The headers that have the stem of a file of bare voxels, and so may be about it."""
    headers = [beside(path, suffix) for suffix in _HEADERS_BY_DATA_SUFFIX.get(suffix_of(path), ())]
    return list(filter(os.path.exists, headers))


def is_second_of_pair(path: Path) -> bool:
    """Whether the file is read through another, as the `.img` of an `.hdr` is, or the `.hdr` of a `.cfl`."""
    if suffix_of(path).startswith(".img"):
        return os.path.exists(beside(path, ".hdr"))  # noqa: PTH110 (Path.exists raises in a locked folder)
    return _is_bart_header(path) or bool(headers_beside(path))


def _is_bart_header(path: Path) -> bool:
    return suffix_of(path) == ".hdr" and os.path.exists(beside(path, ".cfl"))  # noqa: PTH110


def is_research_format(path: Path) -> bool:
    """Whether the name is that of a file of NRRD, MetaImage, PAR/REC, MINC or AFNI."""
    return suffix_of(path) in RESEARCH_SUFFIXES or is_data_half(path)


def may_be_raw(path: Path) -> bool:
    """Whether the file is of a format that can hold k-space, other than NumPy's."""
    return suffix_of(path) in RAW_SUFFIXES or _is_bart_header(path)


def twix_starts(path: Path) -> list[int]:
    """Where each measurement of a Siemens raw file starts. It is empty for the many other files named `.dat`."""
    with path.open("rb") as file:
        table = file.read(_TWIX_TABLE_BYTES).ljust(_TWIX_TABLE_BYTES, b"\0")
        if table[8:].startswith(_TWIX_FIRST_SECTION):
            return [0]
        count = int.from_bytes(table[4:8], "little")
        starts = [start for (start,) in _TWIX_ENTRY.iter_unpack(table[8:])][:count]
        if not starts or count > len(starts) or not 0 < starts[0] < path.stat().st_size:
            return []
        file.seek(starts[0] + 8)
        return starts if file.read(len(_TWIX_FIRST_SECTION)) == _TWIX_FIRST_SECTION else []


def bids_subject(path: Path) -> str:
    """The subject that a BIDS file name starts with, such as `sub-01`, or nothing."""
    match = _SUBJECT.match(path.name)
    return match[0] if match else ""


def folders_subject(path: Path) -> str:
    """The subject whose folder a file lies in, as in `sub-01/ses-02/anat/T1w.nii`, or nothing.

    The name must have a digit, since `sub-folder` and `sub-cortical` are nobody.
    """
    names = [folder.name for folder in folders_of(path)[:DEPTH_IN_SUBJECT]]
    return next((name for name in names if _SUBJECT.fullmatch(name) and re.search(r"\d", name)), "")


def folders_of(path: Path) -> Sequence[Path]:
    """The folders that a file lies in, the nearest first.

    Links are not followed: DataLad keeps the file behind each link in a store outside the tree.
    """
    return Path(os.path.normpath(path.absolute())).parents


def bids_session(path: Path) -> str:
    """The BIDS session that a file is of, such as `ses-02`, or nothing.

    The file's name counts first, then its folder and the one above, as in `sub-01/ses-02/anat/T1w.nii`.
    A folder further up is no part of that layout, and says nothing about the file.
    """
    if match := _SESSION.search(path.name):
        return match[0]
    return next((folder.name for folder in folders_of(path)[:2] if _SESSION.fullmatch(folder.name)), "")


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or is one that an operating system adds to archives and sticks."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def natural_order(text: object) -> list[tuple[int, str]]:
    """A sort key that puts `scan2` before `scan10`."""
    parts = re.split(r"(\d+)", str(text))
    return [(int(part), "") if part.isdecimal() else (-1, part.lower()) for part in parts]
