"""Where the app keeps things, and writing a file so that it is either whole or absent."""

import csv
import hashlib
import io
import json
import os
import re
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
def writing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, flush, then rename: a crash or a full disk leaves the old file as it was."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        with write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with writing(path) as file:
        file.write(content)


def write_json(path: Path, content: object) -> None:
    write_bytes(path, (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode(errors="replace"))


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell for cell in row]
        for row in rows
    )
    write_bytes(path, text.getvalue().encode("utf-8-sig", errors="replace"))


def refuse_overwrite(path: Path, inputs: Iterable[Path]) -> None:
    """`inputs` are files, or folders of them."""
    places = [path, *path.resolve().parents] if path.exists() else []
    if places and any(source.exists() and any(map(source.samefile, places)) for source in inputs):
        raise UserError(
            f"{path} is one of the inputs, and inputs are never overwritten: choose another name or folder."
        )


def file_safe(text: str) -> str:
    """Header text as part of a file name, on any system."""
    return re.sub(r"[^\w.+-]+", "_", text).strip("._")[:80] or "scan"


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, or `name-2` and so on. Letter case does not count, since many file systems ignore it."""
    lowered = {other.casefold() for other in taken}
    candidate, number = name, 1
    while candidate.casefold() in lowered:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def check_version(found: object, known: int, path: Path) -> None:
    if not isinstance(found, int) or found < 1:
        raise UserError(f"{path} has a format version that is not valid: {found!r:.40}.")
    if found > known:
        raise UserError(f"{path} is in format {found}, and this mrigui reads up to format {known}: update mrigui.")


def digest(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
