"""Running one routine on many cases, and saving each one's results and report."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from mrigui import __version__
from mrigui.engine.control import Control
from mrigui.engine.events import Notice, Status
from mrigui.engine.models import loaded
from mrigui.errors import UserError, system_refusals
from mrigui.files import digest, file_safe, refuse_locked, unused
from mrigui.scans.case import Case
from mrigui.scans.volume import Volume
from mrigui.workflow.case_input import CaseInput, records_of
from mrigui.workflow.folder_lock import turn_to_write
from mrigui.workflow.output_folder import OutputFolder, SavedResult
from mrigui.workflow.provenance import Provenance
from mrigui.workflow.queue import CaseQueue, Outcome, files_named_by, outcome_of, problem_text, visit_name
from mrigui.workflow.routines.library import Question
from mrigui.workflow.routines.planning import RoutinePlan, StepJob, plan_routine
from mrigui.workflow.running import Computed, RunEvent, run_model, run_to_end
from mrigui.workflow.sidecars import Format, Receipt, stored_digest
from mrigui.workflow.stop_signals import stop_postponed
from mrigui.workflow.tables import REPORT_ENDING

DICOM_ENDING = "dicom"


@dataclass(frozen=True)
class Answer:
    """What a routine made of one case."""

    question: Question
    case: Case
    results: Sequence[tuple[StepJob, Computed]]
    problems: Sequence[str] = ()
    """Why some of its jobs have no result."""


Reporter = Callable[[Answer], Mapping[str, bytes]]
"""Gives the documents on a case by the ends of their file names, such as `report.pdf`. Drawing them takes Qt."""


@dataclass
class RoutineQueue(CaseQueue):
    """One routine, the cases to run it on, and the folder for the results."""

    question: Question
    inputs: Sequence[Path]
    out: Path
    reporter: Reporter | None = None
    control: Control = field(default_factory=Control)
    listener: Callable[[int, RunEvent], None] = lambda *_: None
    format: Format = Format.NIFTI
    """With DICOM, each case also gets a folder of all its results, measurements and report in that form."""

    def _folder(self) -> OutputFolder:
        return OutputFolder(self.out, Format.NIFTI, self._input_files)

    @cached_property
    def _question(self) -> Question:
        """The routine with the one version of each model that every case gets."""
        choices = {
            name: [replace(choice, model=loaded(choice.model)) for choice in of_step]
            for name, of_step in self.question.choices.items()
        }
        return replace(self.question, choices=choices)

    @cached_property
    def _routine_digest(self) -> str:
        choices = [choice for of_step in self._question.choices.values() for choice in of_step]
        models = [choice.model.sha256() or choice.model.name for choice in choices]
        routine = json.dumps(self.question.routine.model_dump(), default=str)
        return digest([routine, *models, *map(stored_digest, self._named_files()), str(bool(self.reporter))])

    def _named_files(self) -> list[Path]:
        choices = [choice for of_step in self.question.choices.values() for choice in of_step]
        return [file for choice in choices for file in files_named_by(choice.settings)]

    def _outcome_of(self, index: int, stem: str, taken: list[str], folder: OutputFolder) -> Outcome:
        refuse_locked(self.inputs[index])
        case_input = CaseInput.at(self.inputs[index], self.out)
        stamps = self._stamps(case_input.files)
        content = case_input.content_digest(self._check)
        request = digest([content, stem, __version__, self._routine_digest, self.format])
        if finished := self._finished(request, stem, taken, folder):
            return replace(outcome_of(index, finished, done_before=True), documents=list(finished[0].documents))

        case = self._open(index, case_input, stamps)
        plan = self._plan_of(index, case)
        problems: list[str] = []
        results = list(self._run(index, plan.jobs, problems))
        documents = {}
        if results and self.reporter:
            self.listener(index, Status("Writing the report"))
            try:
                by_ending = self.reporter(Answer(self.question, case, results, problems))
                documents = {f"{stem}_{ending}": document for ending, document in by_ending.items()}
            except UserError as error:
                problems.append(str(error))

        stems = dict(zip(plan.jobs, _job_stems(stem, plan.jobs, taken), strict=True))
        tell = partial(self._tell, index)
        with ExitStack() as stack:
            series_folders = []
            if results and self.format is Format.DICOM:
                self.listener(index, Status("Writing DICOM"))
                made = stack.enter_context(folder.scratch_folder(request)) / f"{stem}_{DICOM_ENDING}"
                try:
                    self._write_dicom(results, documents.get(f"{stem}_{REPORT_ENDING}"), made, tell)
                    series_folders.append(made)
                except UserError as error:  # the results are saved as NIfTI all the same
                    problems.append(str(error))
            digests = {name: hashlib.sha256(document).hexdigest() for name, document in documents.items()}
            digests |= {path.name: stored_digest(path) for path in series_folders}
            saved: list[SavedResult] = []
            with turn_to_write(self.out, self.control), stop_postponed():
                for number, (job, computed) in enumerate(results, 1):
                    receipt = Receipt(
                        input_and_model=digest([content, digest([job.model.name, job.model.sha256() or ""])]),
                        request=request,
                        stem=stems[job],
                        job=number,
                        jobs=len(results) + len(problems),  # so a case with a problem is never finished
                        documents=digests,
                    )
                    saved.append(folder.save(computed, job.scans, receipt, tell))
                paths = folder.save_documents(documents, tell)
                paths += [folder.save_folder(path, tell) for path in series_folders]
        return replace(outcome_of(index, saved, problems), documents=paths)

    def _plan_of(self, index: int, case: Case) -> RoutinePlan:
        """The jobs in a case. What it leaves out is told, and what does not fit is refused before any time is spent."""
        try:
            plan = plan_routine(self._question, case)
        except UserError as error:
            raise UserError(f"{self.question.name} does not fit {self.inputs[index]}. {error}") from error
        if self.format is Format.DICOM:
            from mrigui.clinic.objects.derived import source_of

            source_of(plan.jobs[0].scans.volumes[0])
        self._tell_notes(index, case, [job.scans for job in plan.jobs], self.question.name)
        for note in plan.notes:
            self._tell(index, note)
        return plan

    def _tell(self, index: int, note: str) -> None:
        self.listener(index, Notice(note))

    def _write_dicom(
        self, results: Sequence[tuple[StepJob, Computed]], pdf: bytes | None, folder: Path, tell: Callable[[str], None]
    ) -> None:
        from mrigui.clinic.outgoing import Delivery
        from mrigui.workflow.dicom_out import outgoing

        outputs = [
            outgoing(volume, computed.provenance, job.scans.volumes)
            for job, computed in results
            for volume in computed.result.outputs.values()
        ]
        for note in Delivery(outputs, report_pdf=pdf).write(folder, self.control).notes:
            tell(note)

    def _run(self, index: int, jobs: Sequence[StepJob], problems: list[str]) -> Iterator[tuple[StepJob, Computed]]:
        """Run the jobs in turn. One that fails is added to `problems`, and does not stop the others."""
        restored: defaultdict[str, dict[Volume, Volume]] = defaultdict(dict)
        records: dict[Volume, Provenance] = {}
        for job in jobs:
            stand_ins = restored[job.step.after]
            given = job.with_stand_ins(stand_ins)
            made_by = records_of(job.scans.volumes)
            for scan, volume in zip(job.scans.volumes, given.volumes, strict=True):
                if scan in stand_ins:
                    made_by[volume] = records[stand_ins[scan]]
            try:
                with system_refusals(self.inputs[index]):
                    events = run_model(job.model, given, job.settings, self.control, made_by)
                    computed = run_to_end(events, lambda event: self.listener(index, event))
            except UserError as error:
                problems.append(problem_text(error, self.inputs[index]))
                continue
            main_output = next(iter(computed.result.outputs.values()))
            if scan_restored := job.restores(main_output):
                restored[job.step.called][scan_restored] = main_output
                records[main_output] = computed.provenance
            yield job, computed


def _job_stems(stem: str, jobs: Sequence[StepJob], taken: list[str]) -> list[str]:
    """What the names of each job's outputs start with. New stems are added to `taken`.

    Any step but the first adds its name. A step with several jobs adds each one's visit, or else its scan's name.
    """
    jobs_per_step = Counter(job.step.called for job in jobs)
    jobs_per_visit = Counter((job.step.called, visit_name(job.scans)) for job in jobs)
    stems = []
    for job in jobs:
        step = job.step.called
        parts = [] if job.step is jobs[0].step else [step]
        if jobs_per_step[step] > 1:
            visit = visit_name(job.scans)
            parts.append(visit if visit and jobs_per_visit[step, visit] == 1 else job.scans.volumes[0].name)
        if parts:
            taken.append(unused("_".join([stem, *map(file_safe, parts)]), taken))
        stems.append(taken[-1] if parts else stem)
    return stems
