"""Writing a workspace to one file or to a folder, and opening either again."""

import gzip
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO, cast

import numpy as np
from nibabel.wrapstruct import WrapStructError

from mrigui.errors import UserError, cause_of
from mrigui.files import check_version, refuse_overwrite, write_bytes, write_errors, writing
from mrigui.scans.opening import Progress
from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item
from mrigui.workspace.sources import SourceReader, UsualPlaces
from mrigui.workspace.storage.document import DOCUMENT, FORMAT_VERSION, Document
from mrigui.workspace.storage.finding import find_scans
from mrigui.workspace.storage.restoring import restored_patient
from mrigui.workspace.storage.snapshot import Snapshot
from mrigui.workspace.storage.volumes import Arrays

SUFFIX = ".mrigui"
_PACKED = ".gz"
"""Follows the name of each array in a folder."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError, RuntimeError, WrapStructError)


@dataclass(frozen=True)
class Restored:
    """A workspace that was read, and a sentence on each scan of it that was not found."""

    snapshot: Snapshot
    notes: list[str]


def save_workspace(snapshot: Snapshot, path: Path) -> None:
    """Write a workspace as one zip file."""
    refuse_overwrite(path, snapshot.input_files)
    arrays: Arrays = {}
    document = snapshot.document(path.parent, arrays)
    with writing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(DOCUMENT, _as_json(document))
        for name, array in arrays.items():
            archive.compression = zipfile.ZIP_DEFLATED if _is_worth_packing(array) else zipfile.ZIP_STORED
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def update_folder(snapshot: Snapshot, folder: Path) -> None:
    """Bring a folder up to date with a workspace, in files that only the user can read.

    Only new arrays are written. The document comes last, so a kill at any moment leaves a whole workspace.
    """
    arrays: Arrays = {}
    document = snapshot.document(folder, arrays)
    needed = {folder / (name + _PACKED): array for name, array in arrays.items()}
    for path, array in needed.items():
        if not path.exists():
            level = 1 if _is_worth_packing(array) else 0
            with writing(path, private=True) as file, gzip.GzipFile("", "wb", level, file) as packed:
                np.save(packed, array, allow_pickle=False)
    write_bytes(folder / DOCUMENT, _as_json(document), private=True)
    with write_errors(folder):
        for path in folder.glob(f"*{_PACKED}"):
            if path not in needed:
                path.unlink()


def _is_worth_packing(array: Array) -> bool:
    """Packing shrinks labels a hundredfold. On floating-point voxels it takes seconds, and gains little."""
    return array.dtype.kind in "iu"


def _as_json(document: Document) -> bytes:
    # Python's own encoder keeps NaN, and file names that are not valid Unicode.
    return json.dumps(document.model_dump(), indent=1).encode()


def open_workspace(path: Path, progress: Progress = lambda _: None) -> Restored:
    """Read a workspace's file or folder, and its scans from wherever they can be found."""
    progress("Reading the workspace")
    with _read_errors(path), _members_of(path) as open_member:

        @cache
        def read_array(name: str) -> Array:
            progress("Reading the workspace")
            with open_member(name) as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        with open_member(DOCUMENT) as member:
            fields = json.load(member)
        check_version(fields["format_version"], FORMAT_VERSION, path)
        document = Document.model_validate(fields)
        patients = [restored_patient(stored, read_array) for stored in document.patients]
    places = UsualPlaces(Path(document.saved_in), path if path.is_dir() else path.absolute().parent)
    reader = SourceReader(progress)
    findings = [find_scans(patient, places, reader) for patient in patients]
    with_scans = tuple(found.applied_to(patient) for patient, found in zip(patients, findings, strict=True))
    snapshot = Snapshot(with_scans, min(document.shown, len(with_scans) - 1), document.layout)
    notes = [note for found in findings for note in found.notes]
    notes += [_not_found_note(item) for item in snapshot.items if item.missing]
    return Restored(snapshot, notes)


def _not_found_note(scan: Item) -> str:
    assert scan.source is not None
    return (
        f"{scan.name} has been moved or changed since it was opened from {scan.source.files[0].path}. "
        "To say where it is now, choose File > Find moved scans."
    )


@contextmanager
def _members_of(path: Path) -> Iterator[Callable[[str], IO[bytes]]]:
    if path.is_dir():
        yield partial(_open_in_folder, path)
    else:
        with zipfile.ZipFile(path) as archive:
            yield archive.open


def _open_in_folder(folder: Path, name: str) -> IO[bytes]:
    if name == DOCUMENT:
        return (folder / DOCUMENT).open("rb")
    return cast(IO[bytes], gzip.open(folder / (Path(name).name + _PACKED)))


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    except _DAMAGE as error:
        raise UserError(f"{path} is damaged or cut off, or is not an mrigui workspace.") from error
