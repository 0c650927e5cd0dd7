"""The one way to run a model. The window, the queue, the command line and the API all call `run_model`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, FrameDone, Notice, OutputBegan, Result, Status, TileDone
from mrigui.engine.models import Model, changed_code_warning, loaded
from mrigui.engine.settings import InferenceSettings
from mrigui.scans.case import Case
from mrigui.scans.measures.run_facts import with_label_values
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks import task_of
from mrigui.workflow.jobs import mixed_visits_warning
from mrigui.workflow.provenance import InputRecord, Provenance, content_digest


@dataclass(frozen=True)
class Computed:
    """A finished result, with the record of how it was made."""

    result: Result
    provenance: Provenance


RunEvent = Status | Notice | OutputBegan | TileDone | FrameDone | Computed


def run_model(
    model: Model,
    job: Case,
    settings: InferenceSettings,
    control: Control,
    made_by: Mapping[Volume, Provenance] | None = None,
) -> Iterator[RunEvent]:
    """Run a model on one of the jobs that `jobs_in` gave. Yield its progress, and last a `Computed`.

    `made_by` has the provenance of those inputs that are results of other models. Their warnings are passed on.
    """
    made_by = made_by or {}
    model = loaded(model)
    warnings = _warnings_about(model, job, made_by)
    if changed := changed_code_warning(model.metadata.blueprint):
        warnings.append(changed)
    for warning in warnings:
        yield Doubt(warning)
    notes = []
    for event in task_of(model).predictor(model, settings).predict(job, control):
        if isinstance(event, Doubt):
            warnings.append(event.text)
        elif isinstance(event, Notice):
            notes.append(event.text)
        if not isinstance(event, Result):
            yield event
            continue
        provenance = Provenance(
            model=model.name,
            model_sha256=model.sha256(),
            model_limits=model.metadata.card.limits,
            task=model.metadata.task,
            settings=settings.stored(),
            identifying_settings=tuple(each.name for each in settings.described() if each.may_identify),
            inputs=tuple(_record_of(volume, made_by.get(volume)) for volume in job.volumes),
            found=_found_in(event),
            scores={name: dict(scores) for name, scores in event.scores.items()},
            warnings=tuple(dict.fromkeys(warnings)),
            notes=tuple(dict.fromkeys(notes)),
        )
        yield Computed(event, provenance)
        return


def run_to_end(events: Iterable[RunEvent], listener: Callable[[RunEvent], object] = lambda _: None) -> Computed:
    """Pass a run's progress to `listener`, and return its result."""
    for event in events:
        if isinstance(event, Computed):
            return event
        listener(event)
    raise AssertionError("a predictor ends with a Result")


def _found_in(result: Result) -> dict[str, Any]:
    label_maps = [volume for volume in result.outputs.values() if volume.kind is Kind.LABELS]
    return with_label_values(result.found, label_maps[0].labels) if label_maps else dict(result.found)


def _warnings_about(model: Model, job: Case, made_by: Mapping[Volume, Provenance]) -> list[str]:
    warnings = [warning for volume in job.volumes if volume in made_by for warning in made_by[volume].warnings]
    if mixed := mixed_visits_warning(job, model):
        warnings.append(mixed)
    return warnings


def _record_of(volume: Volume, made_by: Provenance | None) -> InputRecord:
    return InputRecord(name=volume.name, sha256=content_digest(volume), series_uid=volume.series_uid, made_by=made_by)
