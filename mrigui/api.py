"""The public Python API."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

from mrigui.engine.control import Control
from mrigui.engine.events import Notice
from mrigui.engine.models import loaded
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import request_run
from mrigui.errors import UserError, system_refusals
from mrigui.files import refuse_overwrite
from mrigui.scans import opening
from mrigui.scans.case import Case
from mrigui.scans.formats.names import stem_of
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks import find_model, find_task, task_of
from mrigui.workflow.case_input import CaseInput, records_of
from mrigui.workflow.jobs import jobs_in
from mrigui.workflow.provenance import Provenance
from mrigui.workflow.running import run_model, run_to_end
from mrigui.workflow.tables import table_name, write_table

__all__ = ["Case", "UserError", "Volume", "infer", "open_case", "save", "train"]
_Path = str | os.PathLike[str]


def open_case(path: _Path, progress: opening.Progress = lambda _: None) -> Case:
    """Read one patient's scans from a file, a folder or a zip. Raises `UserError` if any of them is unreadable."""
    with system_refusals(os.fspath(path)):
        return opening.open_case(path, progress)


def infer(model: _Path, scans: Case | Volume | _Path, **settings: object) -> dict[str, Volume]:
    """Run a model, given by name or file, and return its outputs by name.

    The model's notes, and any reason why the result may be wrong, are issued as Python warnings.
    """
    with system_refusals(scans.name if isinstance(scans, Case | Volume) else os.fspath(scans)):
        return _infer(model, scans, settings)


def _infer(model: _Path, scans: Case | Volume | _Path, settings: dict[str, object]) -> dict[str, Volume]:
    chosen = loaded(find_model(os.fspath(model)))
    parsed = task_of(chosen).inference_settings.parse(settings)
    case = _as_case(scans)
    jobs = jobs_in(chosen, case, parsed)
    if len(jobs) > 1:
        if any(len(job.volumes) > 1 for job in jobs):
            raise UserError(
                f"{chosen.name} takes one set of scans at a time, and {case.name} has {len(jobs)}: "
                "pass a Case with the scans of one visit."
            )
        raise UserError(f"{chosen.name} takes one scan at a time, and {case.name} has {len(jobs)}: pass one volume.")
    [job] = jobs
    computed = run_to_end(run_model(chosen, job, parsed, Control(), records_of(job.volumes)), _warn_of_notices)
    return {name: _with_record(volume, computed.provenance) for name, volume in computed.result.outputs.items()}


def _with_record(output: Volume, provenance: Provenance) -> Volume:
    """A label map with its sidecar's fields, as if it had been opened from its file. Its table needs them."""
    if output.kind is not Kind.LABELS:
        return output
    return replace(output, acquisition={**output.acquisition, **provenance.sidecar()})


def _record_in(volume: Volume) -> Provenance | None:
    """How a label map was made, if a model made it."""
    if volume.kind is not Kind.LABELS or not volume.labels:
        return None
    try:
        return Provenance.from_sidecar(volume.acquisition)
    except ValueError:
        return None


def save(volume: Volume, path: _Path) -> None:
    """Write a volume as `.nii` or `.nii.gz`.

    A model's labels also get their sidecar and their table: `scan_labels.json` and `scan_volumes.csv` beside
    `scan_labels.nii.gz`.
    """
    with system_refusals(os.fspath(path)):
        file = Path(path)
        provenance = _record_in(volume)
        if not provenance:
            write_nifti(volume, file)
            return
        table = file.parent / table_name(stem_of(file).removesuffix("_labels"))
        refuse_overwrite(table, volume.sources)
        edits = {"EditedByHand": True} if volume.acquisition.get("EditedByHand") else {}
        write_nifti(volume, file, provenance.sidecar() | edits)
        write_table(volume, provenance, table)


def train(task: str, data: _Path, run: _Path, validation: _Path | None = None, **settings: object) -> Path:
    """Train, or resume the run in the folder `run`, and return the best model's file."""
    with system_refusals(os.fspath(run)):
        from mrigui.engine.training import trainer

        wanted = Config(settings, task, Path(data), Path(validation) if validation else None)
        request = request_run(Path(run), wanted, find_task)
        trainer.train(request, _warn_of_notices, Control())
    return request.run.best


def _as_case(scans: Case | Volume | _Path) -> Case:
    if isinstance(scans, Case):
        return scans
    if isinstance(scans, Volume):
        return Case(scans.name, (scans,))
    case_input = CaseInput.at(Path(scans))
    for note in case_input.notes:
        _warn_of_notices(Notice(note))
    return case_input.open()


def _warn_of_notices(event: object) -> None:
    if isinstance(event, Notice):
        warnings.warn(event.text, stacklevel=2)
