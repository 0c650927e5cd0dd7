"""Dividing a case into jobs. A job is the scans that a model takes in one go."""

from collections.abc import Iterable

from mrigui.engine.models import Model
from mrigui.engine.settings import InferenceSettings
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.visits import Visit
from mrigui.scans.volume import Volume
from mrigui.tasks import compares_visits, task_of


def visits_of(volumes: Iterable[Volume]) -> list[Visit]:
    """The visits that these scans are known to be of, the earliest first."""
    return sorted({volume.visit for volume in volumes if volume.visit})


def of_visit(case: Case, visit: Visit) -> Case:
    """The scans of one visit, with those that do not say which visit they are of."""
    return Case(case.name, tuple(volume for volume in case.volumes if not volume.visit or volume.visit == visit))


def jobs_in(model: Model, case: Case, settings: InferenceSettings) -> list[Case]:
    """The model's jobs in a case. Raises `UserError` with the reason if there is none.

    A job keeps to one visit, unless the model can only be fed from several. Running such a job gives a warning.
    """
    task = task_of(model)
    visits = visits_of(case.volumes)
    if len(visits) < 2 or compares_visits(model):
        return task.jobs(model, case, settings)
    try:
        jobs = task.jobs(model, case, settings)
    except UserError:
        jobs = _jobs_visit_by_visit(model, case, settings)
        if not jobs:
            raise
        return jobs
    if any(len(visits_of(job.volumes)) > 1 for job in jobs):
        return _jobs_visit_by_visit(model, case, settings) or jobs
    return jobs


def _jobs_visit_by_visit(model: Model, case: Case, settings: InferenceSettings) -> list[Case]:
    jobs: dict[tuple[Volume, ...], Case] = {}
    for visit in visits_of(case.volumes):
        try:
            found = task_of(model).jobs(model, of_visit(case, visit), settings)
        except UserError:
            continue  # the model does not fit this visit, and may fit another
        jobs |= {job.volumes: job for job in found}
    return list(jobs.values())


def mixed_visits_warning(job: Case, model: Model | None = None) -> str:
    """The warning for a job that combines scans of several visits, unless that is the model's purpose."""
    visits = visits_of(job.volumes)
    if len(visits) < 2 or (model and compares_visits(model)):
        return ""
    titles = ", ".join(visit.title for visit in visits)
    return f"The inputs come from {len(visits)} different visits ({titles}), and may not show the same anatomy."
