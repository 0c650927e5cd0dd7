"""Where the app keeps things, temporary folders, and writing a file so that it is either whole or absent."""

import csv
import hashlib
import io
import json
import os
import platform
import re
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import BinaryIO

import platformdirs

from mrigui.errors import UserError, cause_of, is_out_of_room

_PACKAGE = Path(__file__).resolve().parent
# A checkout keeps its resources beside the package, and a wheel inside it.
RESOURCES = _PACKAGE / "resources" if (_PACKAGE / "resources").is_dir() else _PACKAGE.parent / "resources"
PARTIAL = ".partial"
"""The ending of a file that is still being written."""

_PARTIAL_PATTERN = "." + "[0-9a-f]" * 32 + PARTIAL
_ABANDONED_AFTER_SECONDS = 3600
_OWNER_ONLY = 0o600
_OWNER_ONLY_FOLDER = 0o700
_SCRATCH_PREFIX = "mrigui-"
_SCRATCH_FILES = "files"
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
            _remove_abandoned_partials(path.parent)
            with _created_for_owner(partial) if private else partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@lru_cache
def _remove_abandoned_partials(folder: Path) -> None:
    """Remove what killed processes had half written in a folder. It looks once, not at each file."""
    with suppress(OSError):
        for partial in folder.glob(_PARTIAL_PATTERN):
            with suppress(OSError):
                if time.time() - partial.lstat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    partial.unlink()


def _created_for_owner(path: Path) -> BinaryIO:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, _OWNER_ONLY))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that only the user can read, and that is removed afterwards.

    Beside it lies a lock that is held meanwhile. The system frees the lock of a process that is killed, and by that
    `remove_abandoned_scratch` knows what it may remove.
    """
    remove_abandoned_scratch()
    with ExitStack() as stack:
        try:
            outer = Path(tempfile.gettempdir(), _SCRATCH_PREFIX + uuid.uuid4().hex[:12])
            stack.callback(_remove_folder, outer)
            outer.mkdir(_OWNER_ONLY_FOLDER)
            lock = stack.enter_context((outer / _lock_name()).open("xb"))
            _take(lock)
            folder = outer / _SCRATCH_FILES
            stack.callback(_remove_folder, folder)
            folder.mkdir(_OWNER_ONLY_FOLDER)
        except OSError as error:
            raise scratch_refusal(error) from error
        try:
            yield folder
        except OSError as error:
            if is_out_of_room(error):
                raise scratch_refusal(error) from error
            raise


def scratch_refusal(error: OSError, purpose: str = "") -> UserError:
    """The error for a temporary folder that is full or locked. `purpose` is such as `to unpack study.zip`."""
    attempt = " ".join(filter(None, ["The temporary folder", tempfile.tempdir, "could not be written", purpose]))
    return UserError(f"{attempt}: {cause_of(error)}. Make room there, or set TMPDIR to another folder.")


@cache
def remove_abandoned_scratch() -> None:
    """Remove the scratch folders that this user's killed processes left on this machine. It looks once in a process."""
    with suppress(OSError):
        for outer in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
            with suppress(OSError):
                _remove_if_abandoned(outer)


def _remove_if_abandoned(outer: Path) -> None:
    is_own = sys.platform == "win32" or outer.lstat().st_uid == os.geteuid()  # on Windows, each user has a folder
    # An owner makes the inner folder only once it has the lock.
    if not is_own or outer.is_symlink() or not (outer / _SCRATCH_FILES).is_dir():
        return
    with (outer / _lock_name()).open("r+b") as lock:
        if not _take(lock):
            return
        _remove_folder(outer / _SCRATCH_FILES)
    _remove_folder(outer)


def _lock_name() -> str:
    """The name of a scratch folder's lock. It has the machine's, as a shared disk may not show another one's locks."""
    return f"{file_safe(platform.node())}.lock"


def _take(lock: BinaryIO) -> bool:
    """Lock a file until it is closed, and say whether that could be done. filelock is too slow to import for this."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove_folder(folder: Path) -> None:
    """Remove a folder with all that is in it, even if the process is interrupted meanwhile."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
    except KeyboardInterrupt:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def write_bytes(path: Path, content: bytes | memoryview, *, private: bool = False) -> None:
    """Write a file whole or not at all, as `writing` does."""
    with writing(path, private=private) as file:
        file.write(content)


def write_json(path: Path, content: object, *, private: bool = False) -> None:
    """Write indented JSON in UTF-8, whole or not at all, as `writing` does."""
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    write_bytes(path, text.encode(errors="replace"), private=private)


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write a table for a spreadsheet, whole or not at all, as `writing` does."""
    write_bytes(path, csv_content(rows))


def csv_content(rows: Iterable[Sequence[object]]) -> bytes:
    """A table as a CSV file. Text that would be run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    table = csv.writer(text)
    for row in rows:
        table.writerow([_not_a_formula(cell) for cell in row])
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _not_a_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def refuse_locked(path: Path) -> None:
    """Raise `UserError` if a path lies in a folder that the user may not enter, where it would seem not to exist."""
    with suppress(OSError, ValueError):
        try:
            path.stat()
        except PermissionError as error:
            raise UserError(f"{path} could not be read: {cause_of(error)}.") from error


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
