"""Running a routine on one study of a watched folder, with its priors and without the other studies around it."""

import hashlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice
from mrigui.errors import UserError, cause_of, is_out_of_room
from mrigui.files import digest, scratch_folder
from mrigui.scans.case import Case
from mrigui.scans.formats.archive import unpack
from mrigui.scans.formats.names import suffix_of
from mrigui.scans.opening import files_under
from mrigui.tasks import compares_visits
from mrigui.workflow.case_input import CaseInput
from mrigui.workflow.queue import Format, Outcome
from mrigui.workflow.routines.library import Question
from mrigui.workflow.routines.planning import StepJob, plan_routine
from mrigui.workflow.routines.queue import Reporter, RoutineQueue
from mrigui.workflow.running import RunEvent
from mrigui.workflow.watching.arrivals import Arrival
from mrigui.workflow.watching.contents import contents_of

_PRIORS_TO_COMPARE = 3
"""A comparison needs a contrast in common, which the last visit may lack."""


class AnsweredBefore(Exception):
    """The study has grown, and the routine would run no model on scans that it has not run it on before."""


@dataclass
class Run:
    """What came of running a routine on a study."""

    outcome: Outcome
    picks: Sequence[str] = ()
    """For each of the routine's jobs, a digest of its step and its scans."""
    notes: list[str] = field(default_factory=list)
    was_opened: bool = False


def priors_of(study: Arrival, arrivals: Sequence[Arrival], question: Question) -> list[Arrival]:
    """The patient's studies of as many earlier days as the routine can use."""
    if not study.header:
        return []
    day_count = max(step.visits for step in question.routine.step) - 1
    if any(compares_visits(choices[0].model) for choices in question.choices.values()):
        day_count = max(day_count, _PRIORS_TO_COMPARE)
    earlier = [(each.header.date, each) for each in arrivals if each.header and each.header.is_prior_of(study.header)]
    days = sorted({day for day, _ in earlier}, reverse=True)[:day_count]
    return [each for day, each in earlier if day in days]


@dataclass
class StudyRunner:
    """Runs one routine on the studies of one watched folder."""

    question: Question
    folder: Path
    format: Format
    reporter: Reporter | None
    control: Control
    listener: Callable[[RunEvent], None]
    """Gets the reports of progress."""

    def run(self, study: Arrival, priors: Sequence[Arrival], name: str, out: Path, answered: Sequence[str]) -> Run:
        """Write a study's results into `out`. Raises `AnsweredBefore` if its picks are among those `answered`."""
        if study.problem:
            raise UserError(study.problem)
        if not study.header:
            run = self._run_on(study.place, Format.NIFTI, out, answered)
            if self.format is Format.DICOM and run.outcome.written:
                run.notes.append("It is of no DICOM study, so its results are NIfTI only, and are not sent.")
            return run
        run = self._run_on_copy([study, *priors], name, out, answered)
        if run.was_opened or not priors:
            return run
        alone = self._run_on_copy([study], name, out, answered)
        if alone.outcome.problems:
            return run
        warnings = [f"Its prior was left out. {run.outcome.problems[0]}", *alone.outcome.warnings]
        return replace(alone, outcome=replace(alone.outcome, warnings=warnings))

    def _run_on_copy(self, studies: Sequence[Arrival], name: str, out: Path, answered: Sequence[str]) -> Run:
        with scratch_folder() as scratch:
            copy = scratch / name
            self._copy(studies, copy)
            run = self._run_on(copy, self.format, out, answered)

        def with_real_paths(text: str) -> str:
            inside = str(copy / "_")[:-1]
            return text.replace(inside, str(self.folder / "_")[:-1]).replace(str(copy), name)

        outcome = replace(run.outcome, problems=list(map(with_real_paths, run.outcome.problems)))
        return replace(run, outcome=outcome, notes=list(map(with_real_paths, run.notes)))

    def _copy(self, studies: Sequence[Arrival], copy: Path) -> None:
        """Copy the studies' files, each to its own path within `copy`. A zip becomes a folder of that name."""
        keys = {study.key for study in studies}
        for file in {file for study in studies for file in study.files}:
            self.control.check()
            target = copy / file.relative_to(self.folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            if suffix_of(file) != ".zip":
                _copy_file(file, target)
                continue
            unpack(file, target)
            for member in files_under(target):
                contents = contents_of(member)
                if not (contents.problem or any(image.study.key in keys for image in contents.images)):
                    member.unlink()

    def _run_on(self, path: Path, output_format: Format, out: Path, answered: Sequence[str]) -> Run:
        notes = []

        def listen(_: int, event: RunEvent) -> None:
            if not isinstance(event, Notice):
                self.listener(event)
            elif not isinstance(event, Doubt):  # that comes again with the outcome
                notes.append(event.text)

        queue = _StudyQueue(self.question, [path], out, self.reporter, self.control, listen, output_format, answered)
        [outcome] = queue.run()
        return Run(outcome, queue.picks, notes, queue.was_opened)


def _copy_file(file: Path, target: Path) -> None:
    try:
        shutil.copyfile(file, target)
    except OSError as error:
        if is_out_of_room(error):
            raise
        raise UserError(f"{file} could not be read: {cause_of(error)}.") from error


@dataclass
class _StudyQueue(RoutineQueue):
    """A queue of one study, which stops before any model runs if these scans were answered before."""

    answered: Sequence[str] = ()
    picks: Sequence[str] = ()
    was_opened: bool = False

    def _open(self, index: int, case_input: CaseInput, stamps: Mapping[Path, tuple[int, int]]) -> Case:
        case = super()._open(index, case_input, stamps)
        self.was_opened = True
        with suppress(UserError):  # the queue says why the routine does not fit
            self.picks = list(map(_digest_of, plan_routine(self.question, case).jobs))
        if self.picks and set(self.picks) <= set(self.answered):
            raise AnsweredBefore
        return case


def _digest_of(job: StepJob) -> str:
    parts = [job.step.called]
    for scan in job.scans.volumes:
        parts += [scan.series_uid, hashlib.sha256(np.ascontiguousarray(scan.voxels).data).hexdigest()]
    return digest(parts)
