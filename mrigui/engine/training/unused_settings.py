"""Naming the settings that the user gave, and that have no effect on a run."""

from collections.abc import Mapping

from mrigui.engine.models import Blueprint
from mrigui.engine.task import KEPT_BY_FINE_TUNING, NO_SPLIT
from mrigui.engine.training.runs import RunRequest

_SCHEDULE_OF = {"decay_stages": "step", "decay_factor": "step", "decay_power": "polynomial"}


def notes_on_unused(request: RunRequest, blueprint: Blueprint, of_task: Mapping[str, str]) -> list[str]:
    """A sentence on each typed setting that has no effect. `of_task` gives the reasons that only the task knows."""
    reasons = _of_any_task(request) | _of_fine_tuning(request, blueprint) | dict(of_task)
    return [f"Setting {name} is not used, since {reasons[name]}." for name in request.typed if name in reasons]


def _of_any_task(request: RunRequest) -> dict[str, str]:
    settings = request.settings
    reasons = {}
    for name, schedule in _SCHEDULE_OF.items():
        if settings.schedule != schedule:
            reasons[name] = f"the schedule is {settings.schedule}, not {schedule}"
    if request.source.validation:
        reasons["validation_share"] = NO_SPLIT
    if settings.folds:
        reasons["validation_share"] = "folds divides the subjects"
    if not settings.ema_decay:
        reasons["ema_start"] = "ema_decay is 0"
    if request.typed.get("start_from") != settings.start_from:
        reasons["start_from"] = "the run is resumed from its own checkpoint"
    return reasons


def _of_fine_tuning(request: RunRequest, blueprint: Blueprint) -> dict[str, str]:
    """The settings of the network that differ from those of the model that is fine-tuned."""
    if not request.settings.start_from:
        return {}
    differing = [name for name, value in request.typed.items() if blueprint.network.get(name, value) != value]
    return dict.fromkeys(differing, KEPT_BY_FINE_TUNING)
