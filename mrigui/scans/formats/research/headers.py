"""The text headers of NRRD and MetaImage, as far as ITK does not tell of them: above all, the files that they name.

ITK follows a header to any file on the machine, so those names are checked here before it sees them.
"""

import mmap
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from mrigui.errors import UserError
from mrigui.scans.formats.limits import MAX_FILES
from mrigui.scans.formats.names import NRRD_SUFFIXES, suffix_of

_LONGEST_HEADER = 2**23
_NRRD_END = re.compile(rb"\r\n\r\n|\n\r\n|\n\n|\r\r|\n\r|\Z")
_META_DATA_KEY = b"ElementDataFile"
_META_END = re.compile(rb"^[ \t]*" + _META_DATA_KEY + rb"[ \t]*=.*\n?", re.M)
_NUMBERED_FILES = re.compile(r"([^\s%]*%\d{0,2}d[^\s%]*) +(-?\d+) +(-?\d+) +(-?[1-9]\d*)( +\d+)?")
_SPECIAL_STARTS = ("~", "-", "SKIPLIST")
"""Names that ITK does not take for a file beside the header."""


@dataclass(frozen=True)
class TextHeader:
    """The header of an NRRD or MetaImage file."""

    path: Path
    fields: dict[str, str]
    """By their names in lower case, without spaces. NRRD's free `key:=value` pairs are not among them."""
    data_files: tuple[Path, ...]
    """Empty if the voxels follow the header in its own file."""
    text: bytes


def read_text_header(path: Path, source: object) -> TextHeader:
    """Read a header. Raises `UserError` if a data file is missing or lies outside the header's folder."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content[:_LONGEST_HEADER]
        if suffix_of(path) in NRRD_SUFFIXES:
            text = _nrrd_text(start)
            fields = _fields_in(text, ": ")
            named = fields.get("datafile")
        else:
            text = _meta_text(start, content)
            fields = _fields_in(text, "=")
            named = fields["elementdatafile"]
    if named is None or (named in ("LOCAL", "Local", "local") and suffix_of(path) not in NRRD_SUFFIXES):
        return TextHeader(path, fields, (), text)
    data_files = tuple(_data_file(name, path, source) for name in _names_in(named, start))
    return TextHeader(path, fields, data_files, text)


def _nrrd_text(start: bytes) -> bytes:
    end = _NRRD_END.search(start)
    if not (start.startswith(b"NRRD") and end and end.end() < _LONGEST_HEADER):
        raise ValueError("it has no NRRD header")
    text = start[: end.end()]
    if sum(bool(re.match(rb"\s*data *file *: ", line, re.I)) for line in text.splitlines()) > 1:
        raise ValueError("it names its data twice")
    return text


def _meta_text(start: bytes, content: mmap.mmap) -> bytes:
    end = _META_END.search(start)
    if not end:
        raise ValueError("it has no MetaImage header")
    if content.find(_META_DATA_KEY, 0) != content.rfind(_META_DATA_KEY, 0):
        raise ValueError("it names its data twice")
    return start[: end.end()]


def _fields_in(text: bytes, separator: str) -> dict[str, str]:
    lines = [line.decode(errors="surrogateescape") for line in text.splitlines()]
    parts = [line.partition(separator) for line in lines if not line.startswith("#")]
    return {"".join(key.split()).lower(): value.strip() for key, found, value in parts if found and ":=" not in key}


def _names_in(named: str, start: bytes) -> list[str]:
    """The files that a header means: one name, a pattern with a range of numbers, or a list on the lines below."""
    if named.startswith("LIST"):
        if len(start) == _LONGEST_HEADER:
            raise ValueError("its list of data files is too long")
        below = re.split(rb"data *file[ \t]*[:=][ \t]*LIST[^\r\n]*", start, maxsplit=1, flags=re.I)[-1]
        return [line.decode(errors="surrogateescape").rstrip() for line in below.splitlines() if line.strip()]
    if "%" not in named:
        return [named]
    match = _NUMBERED_FILES.fullmatch(named)
    if not match:
        raise ValueError("its pattern of data files is not understood")
    first, last, step = map(int, match.group(2, 3, 4))
    numbers = range(first, last + (1 if step > 0 else -1), step)
    if not 0 < len(numbers) <= MAX_FILES:
        raise ValueError("it names no data files, or too many")
    return [match[1] % number for number in numbers]


def _data_file(name: str, header: Path, source: object) -> Path:
    on_any_system = PureWindowsPath(name)
    is_relative = not (on_any_system.anchor or name.startswith(_SPECIAL_STARTS))
    is_inside = is_relative or Path(name).is_relative_to(header.absolute().parent)
    if not is_inside or ".." in on_any_system.parts:
        raise UserError(f"{source} names a data file outside its own folder, and such a file is never read.")
    file = header.parent / name
    if not file.is_file():
        raise UserError(f"{source} is only a header, and its data file {name:.200} is not beside it.")
    return file
