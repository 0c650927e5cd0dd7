"""Running a predictor to its end, for scoring. Front ends run models through `workflow.running`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mrigui import __version__
from mrigui.engine.events import PredictionEvent, Result
from mrigui.engine.models import Model
from mrigui.engine.settings import InferenceSettings


def result_of(
    events: Iterable[PredictionEvent], listener: Callable[[PredictionEvent], None] = lambda _: None
) -> Result:
    """Pass a predictor's events to `listener`, and return its result."""
    for event in events:
        listener(event)
        if isinstance(event, Result):
            return event
    raise AssertionError("a predictor ends with a Result")


def provenance(model: Model, settings: InferenceSettings, result: Result) -> dict[str, Any]:
    """The `.json` beside a saved result."""
    return {
        "FormatVersion": 1,
        "GeneratedBy": f"mrigui {__version__}",
        "Model": model.name,
        "ModelSHA256": model.sha256(),
        "ModelLimits": model.metadata.card.limits,
        "Task": model.metadata.task,
        "Settings": settings.stored(),
        "Found": dict(result.found) | ({"scores": result.scores} if result.scores else {}),
    }


def output_path(folder: Path, stem: str, output: str) -> Path:
    """The NIfTI file for one output of a case."""
    return folder / f"{stem}_{output}.nii.gz"
