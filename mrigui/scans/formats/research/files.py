"""Which files an image in a research format is made of. No library is loaded to find that out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mrigui.errors import NotAScan, UserError, cause_of, system_refusals
from mrigui.scans.formats.names import (
    META_SUFFIXES,
    NRRD_SUFFIXES,
    beside,
    headers_beside,
    is_data_half,
    suffix_of,
)
from mrigui.scans.formats.research.headers import read_text_header

_DATA_BY_HEADER = {".par": ".rec", ".head": ".brik"}


def image_files(path: Path, source: object) -> tuple[Path, ...]:
    """All the files of the image that `path` is one of, with the header first."""
    with damage_reported(path, source):
        if not is_data_half(path):
            return (path, *_data_files(path, source))
        for header in headers_beside(path):
            files = _data_files(header, source)
            if any(map(path.samefile, files)):
                return (header, *files)
    error = UserError if suffix_of(path).startswith(".brik") else NotAScan  # many other files end in .raw or .rec
    raise error(f"{source} holds only voxels, and the header that goes with them is not beside it.")


def _data_files(header: Path, source: object) -> tuple[Path, ...]:
    suffix = suffix_of(header)
    if suffix in (*NRRD_SUFFIXES, *META_SUFFIXES):
        return read_text_header(header, source).data_files
    if suffix not in _DATA_BY_HEADER:
        return ()
    data = beside(header, _DATA_BY_HEADER[suffix])
    if os.path.isfile(data):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return (data,)
    if is_other_par_file(header):
        raise NotAScan(f"{source} is not a Philips PAR header.")
    raise UserError(f"{source} is half of a pair, and its {_DATA_BY_HEADER[suffix].upper()} file is not beside it.")


def is_other_par_file(path: Path) -> bool:
    """Whether a file ends in `.par` and is not Philips' header. FSL's motion parameters are in such files."""
    if suffix_of(path) != ".par" or os.path.exists(beside(path, ".rec")):  # noqa: PTH110
        return False
    with suppress(OSError), path.open("rb") as file:  # reading the scan says why it cannot be opened
        return file.read(1) != b"#"
    return False


@contextmanager
def damage_reported(path: Path, source: object) -> Iterator[None]:
    """Turn whatever a format's library raises into a `UserError`. They have no one type for a damaged file."""
    try:
        with system_refusals(source):
            yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{source} is damaged or cut off, or is a kind of {suffix_of(path)} file that cannot be read: "
            f"{cause_of(error)}."
        ) from error
