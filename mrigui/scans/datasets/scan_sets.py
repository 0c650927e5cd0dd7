"""The scans of a data set, in a folder or in a manifest. Every task finds its data through these."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from mrigui.errors import UserError
from mrigui.scans.datasets.case_folders import are_case_folders, by_case_named, scans_of_cases
from mrigui.scans.datasets.entries import Entry, child_named, children_named, find_entries
from mrigui.scans.datasets.labelled_sets import LabelledSet
from mrigui.scans.datasets.layouts import recognised
from mrigui.scans.datasets.manifest import Manifest, Row, Side, is_manifest, read_manifest
from mrigui.scans.formats.names import RAW_SUFFIXES, VOLUME_SUFFIXES
from mrigui.scans.opening import Progress
from mrigui.scans.volume import Volume

_NOT_RAW_BIDS = ("derivatives", "sourcedata")
_LABELLED_LAYOUTS = (
    "it needs images/ beside labels/, a folder for each case, BIDS with derivatives, "
    "or the layout of the Decathlon, nnU-Net or BraTS. A CSV file that lists the cases will do too."
)


@dataclass
class ScanSet(ABC):
    """Some scans, whose voxels are yet to be read."""

    path: Path
    """The folder or the manifest."""
    name: str
    """What a message calls it, such as `clean/`."""
    notes: list[str]
    """What has been assumed so far in listing it or its parts."""

    @abstractmethod
    def entries(self, raw: bool = False) -> list[Entry]:
        """List its scans, with `raw` data or without. If there are none, that is a `UserError`."""

    def part(self, *names: str) -> "ScanSet | None":
        """Its subfolder, its column or its file of each case that has one of these lower-case names.

        The entries of one case have the same name in all parts.
        """
        return None

    def label_files(self) -> list[Entry]:
        """List its files, where all that it holds is taken to be label maps."""
        return self.entries()

    def labelled(self) -> LabelledSet:
        """Pair its scans with their labels. There may be no such case."""
        return LabelledSet("", (), [], [])


@dataclass
class _Column(ScanSet):
    """One scan of each case."""

    listed: list[Entry]

    def entries(self, raw: bool = False) -> list[Entry]:
        return self.listed


@dataclass
class _Folder(ScanSet):
    _found: dict[bool, list[Entry]] = field(default_factory=dict)

    def entries(self, raw: bool = False) -> list[Entry]:
        found = self._all_entries(raw)
        if not are_case_folders(found):
            return found
        scans = scans_of_cases(found)
        if len(scans) < len(found):
            self._note(f"{len(found) - len(scans)} files in {self.name} are named as labels, and are not read.")
        return scans

    def _all_entries(self, raw: bool) -> list[Entry]:
        if raw not in self._found:
            folder = child_named(self.path, "images", "imagestr") or self.path
            is_bids = any(folder.glob("sub-*"))
            left_out = children_named(folder, *_NOT_RAW_BIDS) if is_bids else []
            for child in left_out:
                self._note(f"The scans in {child.name}/ are not read. To use those, choose that folder.")
            self._found[raw] = find_entries(
                folder, VOLUME_SUFFIXES + RAW_SUFFIXES if raw else VOLUME_SUFFIXES, left_out
            )
        return self._found[raw]

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def part(self, *names: str) -> ScanSet | None:
        if child := child_named(self.path, *names):
            return _Folder(child, f"{child.name}/", self.notes)
        with suppress(UserError):  # listing the scans reports it
            for name in names:
                if listed := by_case_named(self._all_entries(raw=False), name):
                    return _Column(self.path, f"the files named {name}", self.notes, listed)
        return None

    def label_files(self) -> list[Entry]:
        return find_entries(self.path)

    def labelled(self) -> LabelledSet:
        return recognised(self.path)


@dataclass
class _Rows(ScanSet):
    """Some of the rows of a manifest."""

    manifest: Manifest

    def entries(self, raw: bool = False) -> list[Entry]:
        columns = self.manifest.scan_columns
        entries = []
        for row in self.manifest.rows:
            filled = [column for column in columns if column in row.files]
            if not filled:
                self.notes.append(f"{row.where} names no scan.")
            entries += [row.entry(column, f"{row.case}/{column}" if columns[1:] else row.case) for column in filled]
        if not entries:
            raise UserError(f"{self.path} names no scan: it needs a column with each scan's path.")
        return entries

    def part(self, *names: str) -> ScanSet | None:
        for column in self.manifest.scan_columns:
            if column.lower() in names:
                return _Column(self.path, f"the column {column}", self.notes, self._entries_in(column))
        return None

    def label_files(self) -> list[Entry]:
        if not self.manifest.label_column:
            raise UserError(f"{self.path} needs a column named label, with each label map's path.")
        return self._entries_in(self.manifest.label_column)

    def _entries_in(self, column: str) -> list[Entry]:
        return [row.entry(column, row.case) for row in self.manifest.rows if column in row.files]

    def labelled(self) -> LabelledSet:
        return self.manifest.labelled()

    def on(self, *sides: Side | None) -> list[Row]:
        return [row for row in self.manifest.rows if row.side in sides]

    def with_only(self, rows: list[Row]) -> "_Rows":
        return replace(self, manifest=replace(self.manifest, rows=rows))


def _scan_set(place: Path, notes: list[str]) -> ScanSet:
    if is_manifest(place):
        return _Rows(place, place.name, notes, read_manifest(place))
    return _Folder(place, f"{place.name}/", notes)


class TrainingSets(NamedTuple):
    """The scans to train on, and those that the user has set aside for validation, if any."""

    training: ScanSet
    validation: ScanSet | None
    notes: list[str]
    """It grows as the two are listed."""


def for_training(data: Path, validation: Path | None) -> TrainingSets:
    """Open a run's data. A manifest's split is kept, and its test cases are never read."""
    notes: list[str] = []
    scans = _scan_set(data, notes)
    held_out = _for_validation(_scan_set(validation, notes)) if validation else None
    if not isinstance(scans, _Rows):
        return TrainingSets(scans, held_out, notes)
    training = scans.on(Side.TRAINING, None)
    if not training:
        raise UserError(f"{data} has no case whose split is train, so there is nothing to train on.")
    if tests := scans.on(Side.TEST):
        notes.append(f"The manifest's {len(tests)} test cases are kept for evaluating, and were not read.")
    marked = scans.on(Side.VALIDATION)
    if marked and not held_out:
        held_out = scans.with_only(marked)
    elif marked and validation != data:
        notes.append(f"The manifest's {len(marked)} validation cases are not used, since others are given.")
    return TrainingSets(scans.with_only(training), held_out, notes)


def _for_validation(scans: ScanSet) -> ScanSet:
    if not isinstance(scans, _Rows):
        return scans
    rows = scans.on(Side.VALIDATION, None)
    if not rows:
        raise UserError(f"{scans.path} has no case whose split is validation.")
    return scans.with_only(rows)


def for_testing(place: Path) -> ScanSet:
    """Open test data. Of a manifest that has test cases, only those count."""
    scans = _scan_set(place, [])
    if isinstance(scans, _Rows) and scans.on(Side.TEST):
        return scans.with_only(scans.on(Side.TEST))
    return scans


def labelled_cases(scans: ScanSet) -> LabelledSet:
    """Pair scans with their labels. If there is no such case, that is a `UserError`."""
    labelled = scans.labelled()
    if not labelled.cases:
        cause = labelled.problems[0] if labelled.problems else _LABELLED_LAYOUTS
        raise UserError(f"{scans.path} holds no labelled case: {cause}")
    return labelled


def read_volumes(folder: Path | ScanSet, progress: Progress) -> Iterator[tuple[Entry, Volume] | str]:
    """Yield each scan of a folder or a manifest with its entry, or a sentence on why a file is left out.

    A scan is named by its path inside the folder. Where there is an `images` or `imagesTr` folder, only that is read.
    """
    entries = (folder if isinstance(folder, ScanSet) else _without_split(folder)).entries(raw=True)
    for number, entry in enumerate(entries, 1):
        progress(f"Reading scan {number} of {len(entries)}")
        try:
            volumes = entry.read()
        except UserError as error:
            yield str(error)
            continue
        for volume in volumes:
            name = entry.name if len(volumes) == 1 else f"{entry.name}/{volume.name}"
            yield entry, replace(volume, name=name)


def _without_split(place: Path) -> ScanSet:
    """The scans for a task of the user's own, which does not say what it reads them for."""
    scans = _scan_set(place, [])
    if isinstance(scans, _Rows) and len({row.side for row in scans.manifest.rows}) > 1:
        raise UserError(f"{place} has a split, which this task would not keep: give each side a manifest of its own.")
    return scans
