"""The public Python API."""

import os
import warnings
from pathlib import Path

from mrigui.engine.control import Control
from mrigui.engine.events import Notice
from mrigui.engine.inference import result_of
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import request_run
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.opening import open_case
from mrigui.scans.volume import Volume
from mrigui.tasks import find_model, find_task, task_of

__all__ = ["Case", "UserError", "Volume", "infer", "open_case", "save", "train"]
_Path = str | os.PathLike[str]


def infer(model: _Path, scans: Case | Volume | _Path, **settings: object) -> dict[str, Volume]:
    """Run a model, by name or file, and return its outputs by name."""
    found = find_model(os.fspath(model))
    task = task_of(found)
    parsed = task.inference_settings.parse(settings)
    if isinstance(scans, Volume):
        scans = Case(scans.name, (scans,))
    jobs = task.jobs(found, scans if isinstance(scans, Case) else open_case(scans), parsed)
    if len(jobs) > 1:
        raise UserError(f"{found.name} takes one scan at a time, and {jobs[0].name} has {len(jobs)}: pass one volume.")
    return dict(result_of(task.predictor(found, parsed).predict(jobs[0], Control()), _warn_of_notices).outputs)


def save(volume: Volume, path: _Path) -> None:
    """Write a volume as `.nii` or `.nii.gz`."""
    write_nifti(volume, Path(path))


def train(task: str, data: _Path, run: _Path, validation: _Path | None = None, **settings: object) -> Path:
    """Train, or resume the run in the folder `run`, and return the best model's file."""
    from mrigui.engine.training import trainer

    wanted = Config(settings, task, Path(data), Path(validation) if validation else None)
    request = request_run(Path(run), wanted, find_task)
    trainer.train(request, _warn_of_notices, Control())
    return request.run.best


def _warn_of_notices(event: object) -> None:
    if isinstance(event, Notice):
        warnings.warn(event.text, stacklevel=2)
