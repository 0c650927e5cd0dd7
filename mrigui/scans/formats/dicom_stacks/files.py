"""Opening a DICOM file that may be gzipped or deflated."""

import gzip
import io
import shutil
import zlib
from pathlib import Path
from typing import BinaryIO

import pydicom
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian

from mrigui.errors import UserError
from mrigui.scans.formats.dicom_stacks.slices import SIEMENS_MOSAIC_COUNT
from mrigui.scans.formats.limits import MAX_UNPACKED_BYTES

_GZIP_MAGIC = b"\x1f\x8b\x08"


class _WithinItsSize(io.BufferedReader):
    """A file that never tries to read more than its size.

    pydicom asks for whatever length a damaged element claims, and Python takes that memory before it reads.
    """

    def __init__(self, path: Path) -> None:
        self._size = path.stat().st_size
        super().__init__(io.FileIO(str(path)))

    def read(self, size: int | None = -1) -> bytes:
        return super().read(None if size is None else min(size, self._size))


def _is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def first_bytes(path: Path, count: int) -> bytes:
    """The start of a file, unpacked if it is gzipped."""
    with path.open("rb") as file:
        start = file.read(count)
    if not start.startswith(_GZIP_MAGIC):
        return start
    try:
        with gzip.open(path) as unpacked:
            return unpacked.read(count)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return start


def opened(path: Path, source: object = None) -> BinaryIO:
    """Open a file to read it, unpacked if it is gzipped."""
    if not _is_gzipped(path):
        return _WithinItsSize(path)
    with gzip.open(path) as unpacked:
        if unpacked.seek(MAX_UNPACKED_BYTES + 1) > MAX_UNPACKED_BYTES:
            raise UserError(f"{source or path} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 2**30:g} GiB.")
        unpacked.rewind()
        return io.BytesIO(unpacked.read())


def read_dataset(path: Path, *, with_pixels: bool) -> pydicom.FileDataset:
    """Read a file that has been indexed."""
    with opened(path) as file:
        dataset = pydicom.dcmread(file, stop_before_pixels=not with_pixels, force=True)
    dataset.buffer = None  # pydicom would keep all of an unpacked file for as long as its header lives
    return dataset


def copy_unpacked(path: Path, copy: Path, syntax: str, mosaic_count: int = 0) -> None:
    """Copy a file in a form that dcm2niix reads: neither gzipped nor deflated, and with a mosaic's count if given."""
    is_deflated = syntax == DeflatedExplicitVRLittleEndian
    if is_deflated or mosaic_count:
        dataset = read_dataset(path, with_pixels=True)
        if is_deflated:
            dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        if mosaic_count:
            dataset.add_new(SIEMENS_MOSAIC_COUNT, "US", mosaic_count)
            dataset.Manufacturer = "SIEMENS"  # dcm2niix reads that field of no other maker
        dataset.save_as(copy)
    elif _is_gzipped(path):
        with opened(path) as file, copy.open("wb") as written:
            shutil.copyfileobj(file, written)
    else:
        shutil.copyfile(path, copy)
