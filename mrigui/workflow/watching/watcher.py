"""The watcher's loop: look at the folder, run a study that has stopped growing, and send what is not yet sent."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mrigui.clinic.archive.node_list import node_named
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.events import Notice, Status
from mrigui.errors import UserError, cause_of, log_bug, system_refusals
from mrigui.files import digest, home, refuse_locked, unused, write_errors
from mrigui.workflow.queue import Format
from mrigui.workflow.routines.library import Question
from mrigui.workflow.routines.queue import Reporter
from mrigui.workflow.running import RunEvent
from mrigui.workflow.watching import QUIET_SECONDS
from mrigui.workflow.watching.arrivals import Arrival, Inbox
from mrigui.workflow.watching.records import STATE_FOLDER, Extent, Record, Records, Stage, has_grown, held_alone
from mrigui.workflow.watching.running import AnsweredBefore, Run, StudyRunner, priors_of
from mrigui.workflow.watching.sending import Outbox, register_series

_SECONDS_BETWEEN_LOOKS = 2.0
_REST_PER_SECOND_OF_LOOKING = 4
_NAP_SECONDS = 0.1
_GREW = "More of it arrived after an earlier run, so it was run again. Only results that differ are sent."


class Began(NamedTuple):
    """The watcher has the output folder to itself."""

    records: Sequence[Record]
    """Those of earlier sessions."""


class Withdrawn(NamedTuple):
    """What was listed under this key was only a part of something else, such as a zip that was being copied."""

    key: str


class Turn(NamedTuple):
    """The reports of progress that follow are about the study with this key."""

    key: str


WatchEvent = Began | Record | Withdrawn | Turn | RunEvent
"""A study's record comes at each change."""


class _Due(NamedTuple):
    """A study that needs a run, with its priors."""

    study: Arrival
    priors: list[Arrival]
    extents: dict[str, Extent]
    last_grew: float


@dataclass
class Watcher:
    """One routine, the folder in which studies arrive, the folder for their results, and the node to send those to."""

    question: Question
    folder: Path
    out: Path
    node_name: str = ""
    format: Format = Format.NIFTI
    """With a node, DICOM is written in any case."""
    quiet_seconds: float = QUIET_SECONDS
    reporter: Reporter | None = None
    control: Control = field(default_factory=Control)
    listener: Callable[[WatchEvent], None] = lambda _: None
    clock: Callable[[], float] = time.monotonic

    def run(self, once: bool = False, retry: bool = False) -> list[Record]:
        """Watch until cancelled or, with `once`, until all that is there has had its turn. Returns the records.

        `retry` runs the studies again that failed before.
        """
        with self.session(retry) as session:
            while True:
                began = time.process_time()
                if session.step():
                    continue
                if once and not session.is_waiting:
                    return list(session.records.by_key.values())
                # A folder with very many files is looked at less often.
                rest = _REST_PER_SECOND_OF_LOOKING * min(time.process_time() - began, self.quiet_seconds)
                self._sleep(max(rest, min(_SECONDS_BETWEEN_LOOKS, self.quiet_seconds), _NAP_SECONDS))

    @contextmanager
    def session(self, retry: bool = False) -> Iterator["Session"]:
        """Check the folders and the node, and keep other watchers away."""
        refuse_locked(self.folder)
        if not self.folder.is_dir():
            raise UserError(f"{self.folder} is not a folder, so it cannot be watched.")
        if self.out.resolve() == self.folder.resolve():
            raise UserError(f"The results cannot go into {self.out} itself: choose a folder inside it, or another.")
        with ExitStack() as locks:
            if self.node_name:
                node = node_named(self.node_name)
                purpose = digest([str(self.folder.resolve()), self.question.name, node.name])
                refusal = f"Another watcher is sending the results of {self.question.name} on {self.folder} to {node}."
                locks.enter_context(held_alone(home() / "watchers" / f"{purpose}.lock", refusal))
            refusal = f"Another watcher is writing to {self.out}."
            locks.enter_context(held_alone(self.out / STATE_FOLDER / "lock", refusal))
            yield Session(self, retry)

    def _sleep(self, seconds: float) -> None:
        for _ in range(round(seconds / _NAP_SECONDS)):
            self.control.check()
            time.sleep(_NAP_SECONDS)


class Session:
    """A watcher at work."""

    def __init__(self, watcher: Watcher, retry: bool) -> None:
        self._watcher = watcher
        self._out = watcher.out.absolute()
        self._folder = watcher.folder.absolute()
        self._tell = watcher.listener
        self._inbox = Inbox(self._folder, watcher.control.check)
        output_format = Format.DICOM if watcher.node_name else watcher.format
        self._runner = StudyRunner(
            watcher.question, self._folder, output_format, watcher.reporter, watcher.control, self._tell
        )
        self.records = Records(self._out, watcher.question.name)
        self._unfinished = self.records.folder / "unfinished"
        self._troubles: set[str] = set()
        self._outbox = Outbox(self._out, watcher.node_name, self.records, watcher.clock, self._progress)
        self.is_waiting = False
        """Whether a study was still growing at the last look."""
        self._publish_results()
        for record in list(self.records.by_key.values()):
            if retry and record.stage is Stage.FAILED:
                record.stage = Stage.ARRIVING
                self.records.save(record)
            elif record.stage is Stage.RUNNING:
                record.stage = Stage.ARRIVING
        self._write_table()
        self._tell(Began([record.model_copy(deep=True) for record in self.records.by_key.values()]))

    def step(self) -> bool:
        """Do one thing, and return whether there was anything to do."""
        self._watcher.control.check()
        if record := self._outbox.next_record():
            self._tell(Turn(record.key))
            self._outbox.send(record)
            self._save(record)
            return True
        latest_quiet = self._watcher.clock() - self._watcher.quiet_seconds  # before the look, which may take long
        due = self._look()
        ready = [each for each in due if each.last_grew <= latest_quiet]
        self.is_waiting = len(ready) < len(due)
        if ready:
            self._run(min(ready, key=self._turn_of))
        return bool(ready)

    def _turn_of(self, due: _Due) -> tuple[int, str]:
        """Priors go first. A study that may have brought the process down goes last, so that it cannot block others."""
        return self.records.by_key[due.study.key].interruptions, due.study.header.date if due.study.header else ""

    # Looking

    def _look(self) -> list[_Due]:
        """The studies that need a run, now or once they are quiet. Each has a record."""
        try:
            arrivals = self._inbox.look(self._watcher.clock)
        except UserError as error:
            self._tell_troubles([f"{error} It is watched until it is back."])
            return []
        self._tell_troubles(self._inbox.problems)
        self._drop_vanished({arrival.key for arrival in arrivals})
        by_patient: dict[str, list[Arrival]] = {}
        for arrival in arrivals:
            by_patient.setdefault(arrival.header.patient.id if arrival.header else arrival.key, []).append(arrival)
        due = []
        for of_patient in by_patient.values():
            for study in of_patient:
                priors = priors_of(study, of_patient, self._watcher.question)
                extents = {part: extent for each in (study, *priors) for part, extent in each.extents.items()}
                last_grew = max(each.last_grew for each in (study, *priors))
                if self._has_record(study) and self.records.by_key[study.key].is_outgrown_by(extents):
                    due.append(_Due(study, priors, extents, last_grew))
        return due

    def _has_record(self, study: Arrival) -> bool:
        """Make a record for a new arrival. A file that cannot be read gets none while it may be being written."""
        if study.key in self.records.by_key:
            return True
        if study.problem and study.last_grew > self._watcher.clock() - self._watcher.quiet_seconds:
            return False
        name = unused(study.name_in(self._folder), [record.name for record in self.records.by_key.values()])
        record = Record(routine=self._watcher.question.name, key=study.key, name=name, place=str(study.place))
        if study.header:
            record.study_uid = study.header.uid
            record.accession = study.header.accession
        self._save(record)
        return True

    def _drop_vanished(self, present: set[str]) -> None:
        for record in [each for each in self.records.by_key.values() if each.key not in present]:
            if not (record.study_uid or record.folders) and os.path.lexists(record.place):
                self.records.remove(record)
                self._tell(Withdrawn(record.key))
                self._write_table()
            elif record.stage is Stage.ARRIVING:
                record.extents = {}
                record.stage = Stage.FAILED
                record.problems = ["Its files were removed before its turn came."]
                self._save(record)

    def _tell_troubles(self, troubles: Sequence[str]) -> None:
        """Tell of each trouble with a folder once, for as long as it lasts."""
        for trouble in sorted(set(troubles) - self._troubles):
            self._tell(Notice(trouble))
        self._troubles = set(troubles)

    # Running

    def _run(self, due: _Due) -> None:
        record = self.records.by_key[due.study.key]
        record.stage = Stage.RUNNING
        record.place = str(due.study.place)
        record.interruptions += 1
        self._save(record)
        self._tell(Turn(record.key))
        taken = [*self.records.folder_names, *(path.name for path in self._out.iterdir())]
        results = self._unfinished / unused(record.name, taken)
        run = None
        problems: Sequence[str] = ()
        try:
            with system_refusals(record.name):
                run = self._runner.run(due.study, due.priors, record.name, results, record.picks)
        except AnsweredBefore:
            pass
        except UserError as error:
            problems = [str(error)]
        except Cancelled:
            raise
        except Exception as error:  # nobody is there to start the watcher again
            log_bug(error)
            problems = [f"mrigui hit a bug ({type(error).__name__}: {cause_of(error)})."]
        record.interruptions = 0
        if self._has_grown(due):
            record.stage = Stage.ARRIVING
        else:
            record.extents = due.extents
            record.problems = list(run.outcome.problems if run else problems)
            record.stage = Stage.FAILED if record.problems else Stage.DONE
            if run:
                self._take_results(record, run, results)
        self.records.save(record)
        self._publish_results()
        self._announce(record)

    def _has_grown(self, due: _Due) -> bool:
        """Whether more of a study has come during its run, whose results are then not worth sending."""
        return any(each.study.key == due.study.key and has_grown(due.extents, each.extents) for each in self._look())

    def _take_results(self, record: Record, run: Run, results: Path) -> None:
        record.warnings = list(run.outcome.warnings)
        record.notes = [_GREW, *run.notes] if record.picks else run.notes
        if run.outcome.written:
            record.folders.append(results.name)
        if record.problems:
            return
        record.picks += run.picks
        for folder in filter(Path.is_dir, run.outcome.documents if self._watcher.node_name else ()):
            register_series(record, folder)
            record.unsent.append(folder.relative_to(self._unfinished).as_posix())

    def _publish_results(self) -> None:
        """Move the results that a record names into the output folder, and discard those of an interrupted run."""
        named = self.records.folder_names
        with write_errors(self._out):
            for folder in self._unfinished.glob("*"):
                if folder.name in named:
                    folder.rename(self._out / folder.name)
                else:
                    shutil.rmtree(folder)

    # Telling

    def _progress(self, text: str) -> None:
        self._watcher.control.check()
        self._tell(Status(text))

    def _save(self, record: Record) -> None:
        self.records.save(record)
        self._announce(record)

    def _announce(self, record: Record) -> None:
        self._write_table()
        self._tell(record.model_copy(deep=True))

    def _write_table(self) -> None:
        try:
            self.records.write_table()
        except UserError as error:  # a spreadsheet may have it open
            self._tell(Notice(str(error)))
