"""Sending a study's results so that each has one set of UIDs, however often it is computed or sent."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pydicom
from pydicom import Dataset

from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.node_list import node_named
from mrigui.errors import UserError, cause_of, system_refusals
from mrigui.scans.opening import Progress, files_under
from mrigui.workflow.watching.records import Record, Records

_FIRST_RETRY_SECONDS = 10.0
_LONGEST_RETRY_SECONDS = 600.0
_NEW_EACH_TIME = ("UI", "DA", "TM", "DT")
"""The value representations of the fields in which two exports of one result differ."""


def register_series(record: Record, folder: Path) -> None:
    """Note the UIDs of the study's results in a folder, except of those that an earlier run has made too."""
    for content, instances in _series_in(folder, record.study_uid):
        record.series.setdefault(content, _uids_of(instances))


class Outbox:
    """The results in an output folder that are yet to be sent, and when to try again those that failed."""

    def __init__(
        self, out: Path, node_name: str, records: Records, clock: Callable[[], float], progress: Progress
    ) -> None:
        """With no node's name, nothing is sent."""
        self._out = out
        self._node_name = node_name
        self._records = records
        self._clock = clock
        self._progress = progress
        self._failures: Counter[str] = Counter()
        self._pause_seconds = _FIRST_RETRY_SECONDS
        self._pause_end = 0.0

    def next_record(self) -> Record | None:
        """The study to send now: a new one at once, and after a pause the one that has failed least often."""
        unsent = [record for record in self._records.by_key.values() if record.unsent and self._node_name]
        if self._clock() < self._pause_end:
            unsent = [record for record in unsent if not self._failures[record.key]]
        return min(unsent, key=lambda record: self._failures[record.key], default=None)

    def send(self, record: Record) -> None:
        """Try to send a study's results, and note in its record what came of that."""
        problems = []
        for folder in list(record.unsent):
            try:
                with system_refusals(self._out / folder):
                    node = node_named(self._node_name)  # the user may have mended its address
                    _send_folder(record, self._out / folder, node, self._records, self._progress)
                record.unsent.remove(folder)
            except UserError as error:
                problems.append(str(error))
        record.sending_problem = " ".join(dict.fromkeys(problems))
        if problems:
            self._failures[record.key] += 1
            self._pause_end = self._clock() + self._pause_seconds
            self._pause_seconds = min(2 * self._pause_seconds, _LONGEST_RETRY_SECONDS)
        else:
            del self._failures[record.key]
            self._pause_end = 0.0
            self._pause_seconds = _FIRST_RETRY_SECONDS


def _send_folder(record: Record, folder: Path, node: Node, records: Records, progress: Progress) -> None:
    """Send what the node has not confirmed of a folder's results, and save the record after each series.

    Raises `UserError` unless all has arrived. A series that is refused does not keep the others back.
    """
    from mrigui.clinic.archive.sending import send

    series = dict(_series_in(folder, record.study_uid))
    if not series or not series.keys() <= record.series.keys():
        raise UserError(f"The results in {folder} were changed or removed before they were sent.")
    first_uids: dict[str, str] = {}
    for content, instances in series.items():
        first_uids.update(zip(_uids_of(instances), record.series[content], strict=True))
    refusals = []
    for content, instances in series.items():
        if content in record.confirmed:
            continue
        for instance in instances:
            _replace_uids(instance, first_uids)
        try:
            send(node, instances, progress)
        except UserError as error:
            refusals.append(str(error))
            if not _answers(node, progress):
                break
        else:
            record.confirmed.append(content)
            records.save(record)
    if refusals:
        raise UserError(" ".join(refusals))


def _answers(node: Node, progress: Progress) -> bool:
    from mrigui.clinic.archive.connecting import echo

    try:
        echo(node, progress)
    except UserError:
        return False
    return True


def _series_in(folder: Path, study_uid: str) -> Iterator[tuple[str, list[Dataset]]]:
    """Each series of this study, with a digest of its content. A prior's results were sent in its own turn."""
    series: dict[str, list[Dataset]] = {}
    for file in files_under(folder):
        try:
            instance = pydicom.dcmread(file)
        except Exception as error:  # pydicom has no error type of its own for a damaged file
            raise UserError(f"{file} could not be read: {cause_of(error)}.") from error
        if instance.get("StudyInstanceUID") == study_uid:
            series.setdefault(instance.SeriesInstanceUID, []).append(instance)
    for instances in series.values():
        content = hashlib.sha256()
        for element in (element for instance in instances for element in instance.iterall()):
            if element.VR not in ("SQ", *_NEW_EACH_TIME) and element.keyword != "SeriesNumber":
                content.update(element.value if isinstance(element.value, bytes) else str(element.value).encode())
        yield content.hexdigest(), instances


def _uids_of(instances: list[Dataset]) -> list[str]:
    return [instances[0].SeriesInstanceUID, *(instance.SOPInstanceUID for instance in instances)]


def _replace_uids(instance: Dataset, uids: Mapping[str, str]) -> None:
    """Let an object, and its references to others, go by the UIDs that each was first given."""
    for element in (*instance.file_meta, *instance.iterall()):
        if element.VR == "UI" and element.VM == 1:
            element.value = uids.get(element.value, element.value)
