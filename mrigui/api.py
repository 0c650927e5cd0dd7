"""The public Python API."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrigui.engine.control import Control
from mrigui.engine.events import Listener, Notice, Stepped, TrainingEvent, Validated
from mrigui.engine.models import loaded
from mrigui.engine.training.config import Config
from mrigui.engine.training.history import BEST, points_of
from mrigui.engine.training.runs import request_run
from mrigui.errors import UserError, system_refusals
from mrigui.files import refuse_overwrite
from mrigui.scans import opening
from mrigui.scans.case import Case
from mrigui.scans.formats.arrays import array_volume
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.names import stem_of
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks import find_model, find_task, list_models, task_of
from mrigui.workflow.case_input import CaseInput, records_of
from mrigui.workflow.jobs import jobs_in
from mrigui.workflow.provenance import Provenance
from mrigui.workflow.running import run_model, run_to_end
from mrigui.workflow.tables import EDITED_BY_HAND, table_name, write_table

__all__ = ["Case", "UserError", "Volume", "evaluate", "infer", "models", "open_case", "save", "train"]
_Path = str | os.PathLike[str]


def open_case(path: _Path, progress: opening.Progress = lambda _: None) -> Case:
    """Read one patient's scans from a file, a folder or a zip. Raises `UserError` if any of them is unreadable."""
    with system_refusals(os.fspath(path)):
        return opening.open_case(path, progress)


def models() -> list[dict[str, Any]]:
    """List the models and methods, each with its `name`, `task`, `source`, `path` and `card`."""
    listed, problems = list_models()
    for problem in problems:
        _warn_of_notices(Notice(problem))
    return [model.facts() for model in listed]


def infer(model: _Path, scans: Case | Volume | _Path | ArrayLike, **settings: object) -> dict[str, Volume]:
    """Run a model, given by name or file, and return its outputs by name.

    An array is read as the same in a `.npy` file would be: as an image with no geometry, or as k-space.
    The model's notes, and any reason why the result may be wrong, are issued as Python warnings.
    """
    if not isinstance(scans, Case | Volume | str | os.PathLike):
        scans = _volume_of(scans)
    with system_refusals(scans.name if isinstance(scans, Case | Volume) else os.fspath(scans)):
        return _infer(model, scans, settings)


def _volume_of(values: ArrayLike) -> Volume:
    array = np.asarray(values)
    if array.dtype.kind not in "biufc" or array.ndim < 2:
        raise UserError("A scan is a path, a Case, a Volume, or an array of numbers with two axes or more.")
    check_shape(array.shape, "The array")
    volume = array_volume(array, "The array")
    for note in volume.notes:
        _warn_of_notices(Notice(note))
    return replace(volume, name="array")


def _infer(model: _Path, scans: Case | Volume | _Path, settings: dict[str, object]) -> dict[str, Volume]:
    chosen = loaded(find_model(os.fspath(model)))
    parsed = task_of(chosen).inference_settings.parse(settings)
    case = _as_case(scans)
    jobs = jobs_in(chosen, case, parsed)
    # Jobs of the very same scans differ only in whose grid the result is on, which is then the first scan's.
    if len({frozenset(job.volumes) for job in jobs}) > 1:
        if any(len(job.volumes) > 1 for job in jobs):
            raise UserError(
                f"{chosen.name} takes one set of scans at a time, and {case.name} has {len(jobs)}: "
                "pass a Case with the scans of one visit."
            )
        raise UserError(f"{chosen.name} takes one scan at a time, and {case.name} has {len(jobs)}: pass one volume.")
    job = jobs[0]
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
        write_table(volume, provenance, table, EDITED_BY_HAND if edits else "")


def evaluate(model: _Path, folder: _Path, against: Sequence[_Path] = (), **settings: object) -> dict[str, Any]:
    """Score a model, and any that it is compared `against`, on a test folder. Return what `--json` prints."""
    from mrigui.workflow.papers.comparison import compare

    others = [against] if isinstance(against, str | os.PathLike) else against
    with system_refusals(os.fspath(folder)):
        chosen = [find_model(os.fspath(each)) for each in (model, *others)]
        comparison = compare(chosen, Path(folder), settings, None, Control())
    for text in (*comparison.left_out, *comparison.warnings):
        _warn_of_notices(Notice(text))
    return comparison.facts(chosen[0].name)


def train(
    task: str,
    data: _Path,
    run: _Path,
    validation: _Path | None = None,
    *,
    progress: Callable[[int, float, dict[str, float]], object] | None = None,
    **settings: object,
) -> Path:
    """Train, or resume the run in the folder `run`, and return the best model's file.

    `progress` is called a few times a second with the step, the share of the budget that is used, and the newest value
    of each curve.
    """
    with system_refusals(os.fspath(run)):
        from mrigui.engine.training import trainer

        wanted = Config(settings, task, Path(data), Path(validation) if validation else None)
        request = request_run(Path(run), wanted, find_task)
        trainer.train(request, _training_listener(progress), Control())
    return request.run.best


def _training_listener(progress: Callable[[int, float, dict[str, float]], object] | None) -> Listener:
    newest: dict[str, float] = {}
    share = 0.0

    def listen(event: TrainingEvent) -> None:
        nonlocal share
        _warn_of_notices(event)
        if not progress or not isinstance(event, Stepped | Validated):
            return
        newest.update({name: float(points.values[-1]) for name, points in points_of(event).items() if name != BEST})
        if isinstance(event, Stepped):
            share = min(1.0, event.progress)
        progress(event.step if isinstance(event, Validated) else int(event.steps[-1]), share, dict(newest))

    return listen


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
