"""The studies in a watched folder, however their files are laid out, and when each of them last grew."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mrigui.errors import UserError, cause_of
from mrigui.files import digest, file_safe
from mrigui.scans.formats.names import is_clutter, is_second_of_pair, stem_of, suffix_of
from mrigui.workflow.watching.contents import Contents, StudyHeader, contents_of
from mrigui.workflow.watching.records import STATE_FOLDER, Extent

_UNFINISHED_ENDINGS = (".part", ".partial", ".filepart", ".tmp", ".crdownload")
"""What programs add to a file's name until they have written all of it."""


class _Stamp(NamedTuple):
    size: int
    changed_ns: int


class _Seen(NamedTuple):
    stamp: _Stamp
    contents: Contents
    since: float
    """When it was first seen as it is. A file's own time would not do, since copying keeps that."""


@dataclass
class Arrival:
    """One DICOM study, one file or folder of other scans, or one file that cannot be read."""

    key: str
    place: Path
    """The file or folder that it lies in."""
    header: StudyHeader | None = None
    problem: str = ""
    files: dict[Path, None] = field(default_factory=dict)
    last_grew: float = 0.0
    _counts: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    _stamps: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))

    def add(self, path: Path, seen: _Seen, part: str, count: int = 1) -> None:
        """Add a file that has `count` images of a series, or that is a part by itself."""
        self.files[path] = None
        self.last_grew = max(self.last_grew, seen.since)
        self._counts[part] += count
        self._stamps[part] += sum(seen.stamp)

    @property
    def extents(self) -> dict[str, Extent]:
        """How much there is of each series, or of each file that is not DICOM."""
        return {part: Extent(count, self._stamps[part]) for part, count in self._counts.items()}

    def name_in(self, folder: Path) -> str:
        """What its results are called: after its own folder or zip, or else its accession number, and its date."""
        if not self.header:
            return file_safe(stem_of(self.place))
        tops = {file.relative_to(folder).parts[0] for file in self.files}
        top = folder / min(tops)
        has_own_place = len(tops) == 1 and (top not in self.files or suffix_of(top) == ".zip")
        start = stem_of(top) if has_own_place else self.header.accession or "study"
        return file_safe(start) if self.header.date in start else f"{file_safe(start)}_{self.header.date}"


class Inbox:
    """A watched folder. It reads a file's header again only if the file has changed."""

    def __init__(self, folder: Path, check: Callable[[], None]) -> None:
        """`check` may raise to give up."""
        self._folder = folder
        self._check = check
        self._seen: dict[Path, _Seen] = {}
        self.problems: list[str] = []
        """A sentence on each folder in it that could not be listed at the last look."""

    def look(self, clock: Callable[[], float]) -> list[Arrival]:
        """All that is there now. Raises `UserError` if the folder itself cannot be listed."""
        seen = {}
        for path, stamp in self._stamps():
            self._check()
            before = self._seen.get(path)
            if before and before.stamp == stamp:
                # A file that was locked while it was being written may be readable by now.
                seen[path] = before._replace(contents=contents_of(path)) if before.contents.problem else before
            else:
                seen[path] = _Seen(stamp, contents_of(path), clock())
        self._seen = seen
        return [*self._studies(), *self._other_scans(), *self._unreadable()]

    def _stamps(self) -> Iterator[tuple[Path, _Stamp]]:
        self.problems = []

        def report(error: OSError) -> None:
            sentence = f"{error.filename} could not be read: {cause_of(error)}."
            if error.filename == str(self._folder):
                raise UserError(sentence)
            if not isinstance(error, FileNotFoundError):
                self.problems.append(sentence)

        visited = set()
        for parent, folders, names in os.walk(self._folder, onerror=report, followlinks=True):
            real = os.path.realpath(parent)
            holds_results = STATE_FOLDER in folders and parent != str(self._folder)
            if holds_results or real in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(filter(_is_finished, folders))
            for name in sorted(filter(_is_finished, names)):
                path = Path(parent, name)
                with suppress(OSError):  # it was moved away meanwhile
                    status = path.stat()
                    if stat.S_ISREG(status.st_mode):
                        yield path, _Stamp(status.st_size, status.st_mtime_ns)

    def _studies(self) -> list[Arrival]:
        studies: dict[tuple[str, str], Arrival] = {}
        for path, seen in self._seen.items():
            for image, count in seen.contents.images.items():
                identity = (image.study.uid, image.study.patient.id)
                if identity not in studies:
                    studies[identity] = Arrival(image.study.key, path, image.study)
                studies[identity].add(path, seen, image.series_uid, count)
        for study in studies.values():
            study.place = Path(os.path.commonpath(list(study.files)))
        return list(studies.values())

    def _other_scans(self) -> Iterator[Arrival]:
        """Each file or folder at the top that has such scans is one case. In a folder of DICOM, only zips are."""
        by_top: defaultdict[str, list[Path]] = defaultdict(list)
        depth = len(self._folder.parts)
        for path in self._seen:
            by_top[path.parts[depth]].append(path)
        by_stem: defaultdict[str, list[Path]] = defaultdict(list)
        for top, files in by_top.items():
            if files == [self._folder / top]:  # a file goes with its sidecar, and with its other half
                by_stem[stem_of(files[0]) if suffix_of(files[0]) else files[0].stem] += files
        for top, files in by_top.items():
            place = self._folder / top
            scans = [file for file in files if self._seen[file].contents.has_other_scans]
            if any(self._seen[file].contents.images for file in files):
                yield from (self._case(file, [file]) for file in scans if suffix_of(file) == ".zip")
            elif scans == [place] and not is_second_of_pair(place):
                yield self._case(place, by_stem.get(stem_of(place), files))
            elif scans and scans != [place]:
                yield self._case(place, files)

    def _unreadable(self) -> Iterator[Arrival]:
        for path, seen in self._seen.items():
            if seen.contents.problem:
                arrival = self._case(path, [path])
                arrival.problem = seen.contents.problem
                yield arrival

    def _case(self, place: Path, files: list[Path]) -> Arrival:
        arrival = Arrival(digest([place.relative_to(self._folder).as_posix()]), place)
        for file in files:
            arrival.add(file, self._seen[file], digest([file.relative_to(self._folder).as_posix()]))
        return arrival


def _is_finished(name: str) -> bool:
    return not (is_clutter(name) or name.lower().endswith(_UNFINISHED_ENDINGS))
