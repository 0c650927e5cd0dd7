"""Running a predictor to its end, for scoring. Front ends run models through `workflow.running`."""

from collections.abc import Callable, Iterable
from pathlib import Path

from mrigui.engine.events import PredictionEvent, Result


def result_of(
    events: Iterable[PredictionEvent], listener: Callable[[PredictionEvent], None] = lambda _: None
) -> Result:
    """Pass a predictor's events to `listener`, and return its result."""
    for event in events:
        listener(event)
        if isinstance(event, Result):
            return event
    raise AssertionError("a predictor ends with a Result")


def output_path(folder: Path, stem: str, output: str) -> Path:
    """The NIfTI file for one output of a case."""
    return folder / f"{stem}_{output}.nii.gz"
