"""Running one model on many cases, and saving the results.

The results' sidecars say which cases are finished, so a queue keeps no state of its own.
"""

import json
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mrigui import __version__
from mrigui.engine.control import Control
from mrigui.engine.events import Notice
from mrigui.engine.models import Model, loaded
from mrigui.engine.setting_types import Meaning
from mrigui.engine.settings import InferenceSettings
from mrigui.errors import UserError, system_refusals
from mrigui.files import digest, file_safe, refuse_locked, unused
from mrigui.scans.case import Case
from mrigui.scans.formats.names import stem_of
from mrigui.scans.opening import files_under
from mrigui.tasks import find_model
from mrigui.workflow.case_input import CaseInput, records_of
from mrigui.workflow.folder_lock import turn_to_write
from mrigui.workflow.jobs import jobs_in, visits_of
from mrigui.workflow.output_folder import OutputFolder, SavedResult
from mrigui.workflow.running import RunEvent, run_model, run_to_end
from mrigui.workflow.sidecars import DicomOptions, Format, Receipt, stored_digest
from mrigui.workflow.stop_signals import stop_postponed
from mrigui.workflow.tables import QueueTable

__all__ = ["CaseQueue", "Format", "Outcome", "Queue", "files_named_by", "outcome_of", "problem_text", "visit_name"]


@dataclass(frozen=True)
class Outcome:
    """What became of one case."""

    index: int
    """Its place among the queue's inputs."""
    written: Sequence[Path] = ()
    """Its results: NIfTI files, or folders of DICOM files."""
    problems: Sequence[str] = ()
    done_before: bool = False
    warnings: Sequence[str] = ()
    """Why its results may be wrong, whether they were made now or before."""
    results: Sequence[SavedResult] = ()
    """The same by job, with their tables."""
    documents: Sequence[Path] = ()
    """A routine's report, its table of then and now, and its folder of DICOM series."""

    @property
    def dicom_files(self) -> list[Path]:
        """The files of a routine's DICOM series, whether they were made now or before."""
        return [file for path in self.documents if path.is_dir() for file in files_under(path)]


class CaseQueue(ABC):
    """Cases that are run one after another, and the folder for their results."""

    inputs: Sequence[Path]
    out: Path
    format: Format
    control: Control
    listener: Callable[[int, RunEvent], None]
    """Gets a case's index with each of its notes, warnings and reports of progress."""
    table: Path | None = None
    """The table of all the cases, once a queue of label results has ended."""

    @abstractmethod
    def _outcome_of(self, index: int, stem: str, taken: list[str], folder: OutputFolder) -> Outcome:
        """Run one case, unless it is finished. Its jobs' stems are added to `taken`."""

    @abstractmethod
    def _named_files(self) -> list[Path]:
        """The files that settings name."""

    @abstractmethod
    def _folder(self) -> OutputFolder:
        """Where, and in which format, the results of its jobs are saved."""

    def run(self) -> Iterator[Outcome]:
        """Yield an outcome for each input in turn. A bad case does not stop the others."""
        folder = self._folder()
        stems: list[str] = []
        for path in self.inputs:
            stems.append(unused(stem_of(path), stems))
        taken = list(stems)
        table = QueueTable()
        for index, path in enumerate(self.inputs):
            self.control.check()
            try:
                with system_refusals(path):
                    outcome = self._outcome_of(index, stems[index], taken, folder)
                    _add_results(table, outcome)
            except UserError as error:
                outcome = Outcome(index, problems=[str(error)])
            if outcome.problems:
                table.add_failure(stems[index], outcome.problems)
            yield outcome
        if table.has_findings and len(table.rows) > 1:
            self._save_table(table)

    def _save_table(self, table: QueueTable) -> None:
        """Write the table of all the cases. A note on it goes with the last case."""
        last = len(self.inputs) - 1
        inputs = [*self.inputs, *self._named_files()]
        with turn_to_write(self.out, self.control), stop_postponed():
            self.table = table.save(self.out, inputs, lambda note: self.listener(last, Notice(note)))

    def _open(self, index: int, case_input: CaseInput, stamps: Mapping[Path, tuple[int, int]]) -> Case:
        """Read a case, and make sure that its files are still those that were hashed, which had these `stamps`."""
        for note in case_input.notes:
            self.listener(index, Notice(note))
        case = case_input.open(self._check)
        for file, stamp in self._stamps(stamps.keys() & case.sources).items():
            if stamp != stamps[file]:
                raise UserError(f"{file} changed while it was being read: run the case again.")
        return case

    def _tell_notes(self, index: int, case: Case, jobs: list[Case], taker: str) -> None:
        """Pass on the notes of the scans that are used, and name those that are not."""
        used = {volume for job in jobs for volume in job.volumes}
        left_out = [f"It was left out, since {taker} does not take it."]
        for volume in case.volumes:
            for note in volume.notes if volume in used else left_out:
                self.listener(index, Notice(f"{volume.name}: {note}"))

    def _check(self, _: str) -> None:
        self.control.check()

    def _input_files(self) -> Iterator[Path]:
        yield from self._named_files()
        for path in self.inputs:
            with suppress(UserError, OSError):  # the case's own turn reports it
                yield from CaseInput.at(path, self.out).files

    def _finished(self, request: str, stem: str, taken: list[str], folder: OutputFolder) -> list[SavedResult]:
        """A case's results, if they are all there. Their stems are then added to `taken`."""
        finished = folder.finished(request)
        finished_stems = [result.stem for result in finished if result.stem != stem]
        # If another case of this queue needs one of those names, this case runs again under other names.
        if any(unused(name, taken) != name for name in finished_stems):
            return []
        taken += finished_stems
        return finished

    @staticmethod
    def _stamps(files: Iterable[Path]) -> dict[Path, tuple[int, int]]:
        """Each file's size and time of change."""
        stamps = {}
        for file in files:
            with suppress(OSError):
                status = file.stat()
                stamps[file] = (status.st_size, status.st_mtime_ns)
        return stamps


@dataclass
class Queue(CaseQueue):
    """One model with its settings, the cases to run it on, and the folder for the results."""

    model: Model
    settings: InferenceSettings
    inputs: Sequence[Path]
    out: Path
    format: Format = Format.NIFTI
    control: Control = field(default_factory=Control)
    listener: Callable[[int, RunEvent], None] = lambda *_: None
    dicom: DicomOptions = field(default_factory=DicomOptions)

    def _folder(self) -> OutputFolder:
        return OutputFolder(self.out, self.format, self._input_files, self.dicom)

    @cached_property
    def _model(self) -> Model:
        """The one version of the model that every case gets, even if training replaces its file meanwhile."""
        return loaded(self.model)

    @cached_property
    def _model_digest(self) -> str:
        return digest([self._model.name, self._model.sha256() or ""])

    def _outcome_of(self, index: int, stem: str, taken: list[str], folder: OutputFolder) -> Outcome:
        refuse_locked(self.inputs[index])
        case_input = CaseInput.at(self.inputs[index], self.out)
        stamps = self._stamps(case_input.files)
        input_and_model = digest([case_input.content_digest(self._check), self._model_digest])
        request = digest([input_and_model, stem, __version__, *self._settings_digests(), *self.dicom.chosen])

        if finished := self._finished(request, stem, taken, folder):
            return outcome_of(index, finished, done_before=True)

        case = self._open(index, case_input, stamps)
        jobs = jobs_in(self._model, case, self.settings)
        self._tell_notes(index, case, jobs, self.model.name)
        job_stems = _job_stems(stem, jobs, taken)
        results = []
        problems = []
        for number, (job, job_stem) in enumerate(zip(jobs, job_stems, strict=True), 1):
            receipt = Receipt(
                input_and_model=input_and_model, request=request, stem=job_stem, job=number, jobs=len(jobs)
            )
            try:
                with system_refusals(self.inputs[index]):
                    results.append(self._run_job(index, job, receipt, folder))
            except UserError as error:
                problems.append(problem_text(error, self.inputs[index]))
        return outcome_of(index, results, problems)

    def _run_job(self, index: int, job: Case, receipt: Receipt, folder: OutputFolder) -> SavedResult:
        if self.format is Format.DICOM:
            from mrigui.clinic.objects.derived import source_of

            source_of(job.volumes[0])  # refuses a scan with no study before any time is spent on it
        events = run_model(self._model, job, self.settings, self.control, records_of(job.volumes))
        computed = run_to_end(events, lambda event: self.listener(index, event))
        with turn_to_write(self.out, self.control), stop_postponed():
            return folder.save(computed, job, receipt, lambda note: self.listener(index, Notice(note)))

    def _settings_digests(self) -> list[str]:
        """The settings, and the contents of the files that they name."""
        return [json.dumps(self.settings.stored()), *map(stored_digest, files_named_by(self.settings))]

    def _named_files(self) -> list[Path]:
        return files_named_by(self.settings)


def problem_text(error: UserError, path: Path) -> str:
    """What went wrong with a job. The engine's advice on memory knows no path, so the case's is put before it."""
    text = str(error)
    return f"{path}: {text}" if text.startswith("Memory ran out") else text


def outcome_of(
    index: int, results: Sequence[SavedResult], problems: Sequence[str] = (), done_before: bool = False
) -> Outcome:
    """The outcome of a case with these results."""
    written = [path for result in results for path in result.paths]
    warnings = dict.fromkeys(warning for result in results for warning in result.warnings)
    return Outcome(index, written, list(problems), done_before, list(warnings), list(results))


def _add_results(table: QueueTable, outcome: Outcome) -> None:
    for result in outcome.results:
        if result.tables:
            table.add_result(result.stem, result.tables[0], result.warnings)


def files_named_by(settings: InferenceSettings) -> list[Path]:
    """The files that text settings name, by their path or as a model in the list."""
    files = []
    for description in settings.described():
        text = getattr(settings, description.name)
        if not text or not description.may_identify:  # only free text can name a file
            continue
        if description.meaning is Meaning.MODEL:
            text = find_model(text).path
        if text and os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises on a text that is too long)
            files.append(Path(text))
    return files


def _job_stems(stem: str, jobs: Sequence[Case], taken: list[str]) -> list[str]:
    """What the names of each job's outputs start with. New stems are added to `taken`.

    A case's only job has the case's stem. One of several jobs adds the name of its scan. If it has several scans, it
    adds its visit instead, where that tells it from the other jobs.
    """
    if len(jobs) == 1:
        return [stem]
    visits = [visit_name(job) for job in jobs]
    jobs_per_visit = Counter(visits)
    stems = []
    for job, visit in zip(jobs, visits, strict=True):
        goes_by_visit = len(job.volumes) > 1 and visit and jobs_per_visit[visit] == 1
        detail = visit if goes_by_visit else job.volumes[0].name
        stems.append(unused(f"{stem}_{file_safe(detail)}", taken))
        taken.append(stems[-1])
    return stems


def visit_name(job: Case) -> str:
    """The date or session of a job's one visit, or nothing."""
    visits = visits_of(job.volumes)
    return (visits[0].date or visits[0].session) if len(visits) == 1 else ""
