"""Finding the files that describe an image: those of its own name, and those that BIDS lets it inherit."""

import os
import re
from pathlib import Path

from mrigui.scans.formats.names import DEPTH_IN_SUBJECT, VOLUME_SUFFIXES, bids_subject, folders_of, stem_of

GRADIENT_SUFFIXES = (".bval", ".bvec")
_BIDS_NAME = re.compile(r"([a-z0-9]+-[A-Za-z0-9+]+_)*[A-Za-z0-9]+")


def own_file(image: Path, extension: str) -> Path:
    """The file beside an image that has its stem and this extension. It may be absent."""
    return image.with_name(stem_of(image) + extension)


def applicable_files(image: Path, extension: str) -> list[Path]:
    """The files with this extension that describe an image, from the most general to its own."""
    inherited = [file for folder in _levels(image) for file in _shared_in(folder, stem_of(image), extension)]
    own = own_file(image, extension)
    return [file for file in (*inherited, own) if os.path.isfile(file)]  # noqa: PTH113 (Path.is_file can raise)


def describing_files(image: Path) -> list[Path]:
    """All the sidecars of an image, and the files that give its b-values and directions."""
    return applicable_files(image, ".json") + gradient_files(image)


def gradient_files(image: Path) -> list[Path]:
    """The `.bval` and the `.bvec` that hold for an image, as far as there are any. The nearest of each counts."""
    return [file for extension in GRADIENT_SUFFIXES for file in applicable_files(image, extension)[-1:]]


def _levels(image: Path) -> list[Path]:
    """The folders that an image inherits from, the data set's root first. Outside a data set, there is only its own."""
    subject = bids_subject(image)
    if not (subject and _BIDS_NAME.fullmatch(stem_of(image))):
        return []
    folders = folders_of(image)
    for depth, folder in enumerate(folders[:DEPTH_IN_SUBJECT]):
        if folder.name == subject:
            return [*reversed(folders[1 : depth + 2]), image.parent]
    return [image.parent]


def _shared_in(folder: Path, stem: str, extension: str) -> list[Path]:
    """The files of one folder that have the stem's last word and only some of its entities, the fewest first.

    One that lies beside an image of its own name is about that image alone.
    """
    words = stem.split("_")
    try:
        names = os.listdir(folder)  # noqa: PTH208 (most names are passed over)
    except OSError:
        return []
    stems = [name.removesuffix(extension) for name in names if name.endswith(words[-1] + extension)]
    general = [other for other in stems if set(other.split("_")) < set(words)]
    shared = [other for other in general if not any(other + suffix in names for suffix in VOLUME_SUFFIXES)]
    shared.sort(key=lambda other: (other.count("_"), other))
    return [folder / (other + extension) for other in shared]
