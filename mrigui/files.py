"""Where the app keeps things, and writing a file so that it is either whole or absent."""

import csv
import hashlib
import io
import json
import os
import re
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from mrigui.errors import UserError, cause_of

_PACKAGE = Path(__file__).resolve().parent
# A checkout keeps its resources beside the package, and a wheel inside it.
RESOURCES = _PACKAGE / "resources" if (_PACKAGE / "resources").is_dir() else _PACKAGE.parent / "resources"
PARTIAL = ".partial"
"""The ending of a file that is still being written."""

_OWNER_ONLY = 0o600
_FORMULA_STARTS = ("=", "+", "-", "@")
_LONGEST_NAME = 80


def home() -> Path:
    """The folder for the user's models, runs, preferences and log."""
    return Path(os.environ.get("MRIGUI_HOME") or platformdirs.user_data_dir("mrigui", appauthor=False))


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Report a full disk or a read-only folder as the user's to mend."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{path} could not be written: {cause_of(error)}.") from error


@contextmanager
def writing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole.

    It is written beside `path`, flushed, then renamed, so a crash or a full disk leaves the old file as it was.
    A `private` file is readable by its owner alone from the moment it is created. On Windows, its folder decides that.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        with write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with _created_for_owner(partial) if private else partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def _created_for_owner(path: Path) -> BinaryIO:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, _OWNER_ONLY))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that only the user can read, and that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="mrigui-") as folder:
        yield Path(folder)


def write_bytes(path: Path, content: bytes | memoryview, *, private: bool = False) -> None:
    """Write a file whole or not at all, as `writing` does."""
    with writing(path, private=private) as file:
        file.write(content)


def write_json(path: Path, content: object, *, private: bool = False) -> None:
    """Write indented JSON in UTF-8, whole or not at all, as `writing` does."""
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    write_bytes(path, text.encode(errors="replace"), private=private)


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write a table for a spreadsheet. Text that would be run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    table = csv.writer(text)
    for row in rows:
        table.writerow([_not_a_formula(cell) for cell in row])
    write_bytes(path, text.getvalue().encode("utf-8-sig", errors="replace"))


def _not_a_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def refuse_overwrite(path: Path, inputs: Iterable[Path]) -> None:
    """Raise `UserError` if writing `path` would replace an input. `inputs` are files, or folders of them."""
    if not path.exists():
        return
    path_and_folders = [path, *path.resolve().parents]
    for source in inputs:
        if source.exists() and any(source.samefile(place) for place in path_and_folders):
            raise UserError(
                f"{path} is one of the inputs, and inputs are never overwritten: choose another name or folder."
            )


def file_safe(text: str) -> str:
    """Turn text from a header into part of a file name that is valid on any system."""
    return re.sub(r"[^\w.+-]+", "_", text).strip("._")[:_LONGEST_NAME] or "scan"


def unused(name: str, taken: Collection[str]) -> str:
    """The first of `name`, `name-2`, `name-3` and so on that is not taken.

    Letter case does not count, since many file systems ignore it.
    """
    lowered = {other.casefold() for other in taken}
    candidate = name
    number = 1
    while candidate.casefold() in lowered:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def check_version(found: object, known: int, path: Path) -> None:
    """Raise `UserError` unless the format version `found` in a file is valid, and no newer than the `known` one."""
    if not isinstance(found, int) or found < 1:
        raise UserError(f"{path} has a format version that is not valid: {found!r:.40}.")
    if found > known:
        raise UserError(f"{path} is in format {found}, and this mrigui reads up to format {known}: update mrigui.")


def digest(parts: Sequence[str]) -> str:
    """The SHA-256 of a sequence of texts, in hexadecimal."""
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
