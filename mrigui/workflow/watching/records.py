"""What a watcher keeps on disk: a record of each study, and a table of them for people to read.

A record is replaced whole. Nothing is sent before its record names the files, and a study is not run again for the same
scans once it does. So after a kill at any moment, the same files are sent again or none were sent at all.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import filelock
from pydantic import BaseModel

from mrigui.errors import UserError, cause_of
from mrigui.files import check_version, write_csv, write_errors, write_json

FORMAT_VERSION = 1
STATE_FOLDER = ".watch"
TABLE_NAME = "studies.csv"
_COLUMNS = ["study", "status", "time", "reason", "warnings", "notes", "results", "files", "accession", "study UID"]


class Stage(StrEnum):
    """How far a study has come."""

    ARRIVING = "arriving"
    RUNNING = "running"
    FAILED = "failed"
    DONE = "done"
    UNSENT = "not yet sent"
    SENT = "sent"


class Extent(NamedTuple):
    """How much there is of a series."""

    images: int
    stamp: int
    """It changes with the size and the time of any of its files."""


def has_grown(before: Mapping[str, Extent], now: Mapping[str, Extent]) -> bool:
    """Whether any series is new, has more images, or has as many and they were written again."""
    pairs = ((before.get(part, Extent(0, 0)), extent) for part, extent in now.items())
    return any(new.images >= old.images and new != old for old, new in pairs)


class Record(BaseModel):
    """All that is known of one study."""

    format_version: int = FORMAT_VERSION
    routine: str
    key: str
    name: str
    place: str
    """Where its files lay."""
    study_uid: str = ""
    accession: str = ""
    stage: Stage = Stage.ARRIVING
    """That of its last run. `shown_stage` also tells of the sending."""
    time: str = ""
    interruptions: int = 0
    """How often its run began and did not end."""
    extents: dict[str, Extent] = {}
    """What there was of it and of its priors when it last ran."""
    picks: list[str] = []
    """For each job of the runs that succeeded, a digest of its step and its scans."""
    folders: list[str] = []
    """The names of its folders of results, the newest last."""
    unsent: list[str] = []
    """The folders of DICOM results that the archive has not confirmed yet, from the output folder."""
    series: dict[str, list[str]] = {}
    """By a digest of its content, the UIDs under which a result is sent: its series', and then its images'."""
    confirmed: list[str] = []
    """The digests of the results that have arrived."""
    problems: list[str] = []
    sending_problem: str = ""
    warnings: list[str] = []
    notes: list[str] = []

    @property
    def shown_stage(self) -> Stage:
        if self.stage is not Stage.DONE or not (self.unsent or self.confirmed):
            return self.stage
        return Stage.UNSENT if self.unsent else Stage.SENT

    @property
    def reasons(self) -> list[str]:
        """Why it failed, or is not yet sent."""
        return [*self.problems, *filter(None, [self.sending_problem])]

    def is_outgrown_by(self, extents: Mapping[str, Extent]) -> bool:
        """Whether there is something new to run on. Files that were cleared away count only after a failure."""
        if self.stage is not Stage.DONE:
            return self.stage is not Stage.FAILED or extents != self.extents
        return has_grown(self.extents, extents)


class Records:
    """The records in one output folder. Only one watcher at a time may have them."""

    def __init__(self, out: Path, routine: str) -> None:
        self.folder = out / STATE_FOLDER
        self.table = out / TABLE_NAME
        self.by_key = {record.key: record for record in map(_read, sorted(self.folder.glob("*.json")))}
        for record in self.by_key.values():
            if record.routine != routine:
                raise UserError(f"{out} holds the results of watching with {record.routine}: choose another folder.")

    @property
    def folder_names(self) -> set[str]:
        """The names of all the folders of results, including any that the user has cleared away."""
        return {name for record in self.by_key.values() for name in record.folders}

    def save(self, record: Record) -> None:
        record.time = f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S}"
        write_json(self.folder / f"{record.key}.json", record.model_dump(mode="json"))
        self.by_key[record.key] = record

    def remove(self, record: Record) -> None:
        with write_errors(self.folder):
            (self.folder / f"{record.key}.json").unlink(missing_ok=True)
        del self.by_key[record.key]

    def write_table(self) -> None:
        rows = [_COLUMNS]
        for each in sorted(self.by_key.values(), key=lambda record: record.time):
            remarks = map(" ".join, (each.reasons, each.warnings, each.notes))
            whereabouts = (each.folders[-1] if each.folders else "", each.place, each.accession, each.study_uid)
            rows.append([each.name, each.shown_stage, each.time, *remarks, *whereabouts])
        write_csv(self.table, rows)


def _read(path: Path) -> Record:
    try:
        fields = dict(json.loads(path.read_bytes()))
        check_version(fields.get("format_version"), FORMAT_VERSION, path)
        return Record.model_validate(fields)
    except (OSError, ValueError, TypeError) as error:
        raise UserError(
            f"{path} could not be read: {cause_of(error)}. If you delete it, its study is run and sent again."
        ) from error


@contextmanager
def held_alone(lock_file: Path, refusal: str) -> Iterator[None]:
    """Hold a lock, or raise `UserError` with this sentence. The system frees the lock of a process that is killed."""
    lock = filelock.FileLock(lock_file, timeout=0)
    with write_errors(lock_file.parent):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise UserError(refusal) from error
    try:
        yield
    finally:
        lock.release()
