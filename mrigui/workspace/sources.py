"""The files that a scan came from, known by path and by content, so that they can be found again after a move."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mrigui.errors import UserError
from mrigui.scans.opening import Progress, files_under, open_scans
from mrigui.scans.volume import Volume
from mrigui.workflow.provenance import content_digest

_READ_DIFFERENTLY = "This version of mrigui reads the scan differently: check that the saved results still line up."


@dataclass(frozen=True)
class SourceFile:
    """One file, as it was when the scan was opened."""

    path: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Source:
    """Where a scan can be read again. Saved workspaces store it field by field."""

    files: tuple[SourceFile, ...]
    """Without sidecars, which a user may correct without making it another scan."""
    name: str
    """The name under which it was read."""
    content: str
    """The digest of its voxels, which tells it from other scans in the same files."""
    axes: tuple[str, ...] | None = None
    """For a bare k-space array: how the user said that its axes are to be read."""


Places = Callable[[SourceFile], Iterable[Path]]
"""Where a file might be now."""


class SourceReader:
    """Hashes and reads scans' files. It does each only once, since one zip may hold every scan of a study."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._hashes: dict[Path, str] = {}
        self._volumes: dict[tuple[Path, ...], list[Volume]] = {}

    def source_of(self, volume: Volume) -> Source | None:
        """The source of a scan that was just read. None if it has no lasting files, as one from a PACS has not."""
        paths = [path.absolute() for path in volume.sources if path.suffix.lower() != ".json"]
        try:
            files = tuple(SourceFile(str(path), path.stat().st_size, self._hash(path)) for path in paths)
        except OSError:
            return None
        return Source(files, volume.name, content_digest(volume)) if files else None

    def find(self, source: Source, places: Places) -> Source | None:
        """The source with the paths that its files have now. None unless each is found with the same content."""
        files = []
        for file in source.files:
            path = next((path for path in places(file) if self._holds(path, file)), None)
            if path is None:
                return None
            files.append(replace(file, path=str(path.absolute())))
        return replace(source, files=tuple(files))

    def read(self, source: Source) -> Volume:
        """Read a scan from a source that `find` gave. Raises `UserError` if that fails."""
        paths = tuple(Path(file.path) for file in source.files)
        if paths not in self._volumes:
            cases = open_scans(paths, self._progress).cases
            self._volumes[paths] = [volume for case in cases for volume in case.volumes]
        volumes = self._volumes[paths]
        # The likeliest first, since a digest takes time.
        for volume in sorted(volumes, key=lambda volume: volume.name != source.name):
            if content_digest(volume) == source.content:
                return volume
        alike = volumes if len(volumes) == 1 else [volume for volume in volumes if volume.name == source.name]
        if not alike:
            raise UserError(f"{paths[0]} no longer gives the scan {source.name}.")
        return alike[0].noting(_READ_DIFFERENTLY)

    def _holds(self, path: Path, file: SourceFile) -> bool:
        try:
            return path.is_file() and path.stat().st_size == file.size and self._hash(path) == file.sha256
        except OSError:
            return False

    def _hash(self, path: Path) -> str:
        if path not in self._hashes:
            self._progress("Checking files")
            with path.open("rb") as file:
                self._hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
        return self._hashes[path]


@dataclass(frozen=True)
class UsualPlaces:
    """Where a file was, and where it would be if it had moved along with the workspace's file."""

    workspace_was_in: Path
    workspace_is_in: Path

    def __call__(self, file: SourceFile) -> Iterator[Path]:
        yield Path(file.path)
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            relative = os.path.relpath(file.path, self.workspace_was_in)
            yield Path(os.path.normpath(self.workspace_is_in / relative))


@dataclass(frozen=True)
class PlacesUnder:
    """Every file of the right size in a folder, at any depth and under any name."""

    folder: Path

    def __call__(self, file: SourceFile) -> list[Path]:
        name = Path(file.path).name
        return sorted(self._by_size.get(file.size, ()), key=lambda path: path.name != name)

    @cached_property
    def _by_size(self) -> dict[int, list[Path]]:
        by_size: dict[int, list[Path]] = {}
        for path in files_under(self.folder):
            with suppress(OSError):  # a broken link
                by_size.setdefault(path.stat().st_size, []).append(path)
        return by_size
