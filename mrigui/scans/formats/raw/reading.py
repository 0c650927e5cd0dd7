"""Choosing the reader for a file that may hold raw data."""

import zlib
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

from scipy.io.matlab import MatReadError

from mrigui.errors import UserError, cause_of
from mrigui.scans.formats.arrays import array_volume, named_after
from mrigui.scans.formats.names import suffix_of
from mrigui.scans.formats.raw.bart import read_bart
from mrigui.scans.formats.raw.hdf5 import read_hdf5
from mrigui.scans.formats.raw.isolation import helper
from mrigui.scans.formats.raw.matlab import read_variables
from mrigui.scans.volume import Volume

_DAMAGE = (
    OSError,
    ArithmeticError,
    UnboundLocalError,
    ValueError,
    LookupError,
    TypeError,
    RuntimeError,
    ParseError,
    MatReadError,
    zlib.error,
)


def read_raw(path: Path, source: object) -> list[Volume]:
    return _read(path, source) if suffix_of(path) in (".cfl", ".hdr") else helper.call(_read, path, source)


def _read(path: Path, source: object) -> list[Volume]:
    try:
        if suffix_of(path) == ".mat":
            variables = read_variables(path, source)
            return named_after(path, {name: array_volume(array, source) for name, array in variables.items()})
        volume = read_bart(path, source) if suffix_of(path) in (".cfl", ".hdr") else read_hdf5(path, source)
        return [replace(named_after(path, {"": volume})[0], sources=volume.sources or (path,))]
    except MemoryError as error:
        raise UserError(f"{source} is damaged, or is too large for the memory that is free.") from error
    except _DAMAGE as error:
        raise UserError(f"{source} is damaged or cut off, or is not raw data: {cause_of(error)}.") from error
