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

_BART_SUFFIXES = (".cfl", ".hdr")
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
    """Read a BART, HDF5 or MATLAB file. The last two are read in the helper process, as their libraries can crash."""
    if suffix_of(path) in _BART_SUFFIXES:
        return _read(path, source)
    return helper.call(_read, path, source)


def _read(path: Path, source: object) -> list[Volume]:
    try:
        if suffix_of(path) == ".mat":
            variables = read_variables(path, source)
            return named_after(path, {name: array_volume(array, source) for name, array in variables.items()})
        volumes = {"": read_bart(path, source)} if suffix_of(path) in _BART_SUFFIXES else read_hdf5(path, source)
        named = zip(named_after(path, volumes), volumes.values(), strict=True)
        return [replace(volume, sources=read.sources or (path,)) for volume, read in named]  # a BART pair has two
    except MemoryError as error:
        raise UserError(f"{source} is damaged, or is too large for the memory that is free.") from error
    except _DAMAGE as error:
        raise UserError(f"{source} is damaged or cut off, or is not raw data: {cause_of(error)}.") from error
