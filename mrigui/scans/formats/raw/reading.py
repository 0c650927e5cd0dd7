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
    """Read a BART, HDF5, MATLAB or Siemens file. All but BART's go to the helper process, as a library may crash."""
    if suffix_of(path) in _BART_SUFFIXES:
        return _read(path, source)
    return helper.call(_read, path, source)


def _read(path: Path, source: object) -> list[Volume]:
    try:
        if suffix_of(path) == ".mat":
            variables = read_variables(path, source)
            return named_after(path, {name: array_volume(array, source) for name, array in variables.items()})
        volumes = _volumes_in(path, source)
        named = zip(named_after(path, volumes), volumes.values(), strict=True)
        return [replace(volume, sources=read.sources or (path,)) for volume, read in named]  # a BART pair has two
    except MemoryError as error:
        raise UserError(f"{source} is damaged, or is too large for the memory that is free.") from error
    except _DAMAGE as error:
        raise UserError(f"{source} is damaged or cut off, or is not raw data: {cause_of(error)}.") from error


def _volumes_in(path: Path, source: object) -> dict[str, Volume]:
    if suffix_of(path) in _BART_SUFFIXES:
        return {"": read_bart(path, source)}
    if suffix_of(path) == ".dat":
        from mrigui.scans.formats.raw.twix import read_twix  # twixtools loads Matplotlib, which takes a second

        return {"": read_twix(path, source)}
    return read_hdf5(path, source)
