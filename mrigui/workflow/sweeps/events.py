"""What a sweep reports."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mrigui.engine.events import TrainingEvent
from mrigui.engine.training.runs import Run, RunRequest
from mrigui.errors import UserError


@dataclass(frozen=True)
class RunBegan:
    """A sweep has turned to one of its runs."""

    request: RunRequest
    number: int
    """From 1 on."""
    count: int


SweepListener = Callable[[Run, RunBegan | TrainingEvent], None]
"""With several devices it is called from several threads."""


@dataclass
class SweepOutcome:
    """What came of a sweep so far."""

    listed: list[str] = field(default_factory=list)
    """The names of its models in the list: its ensembles or, without folds, its runs' own."""
    failures: list[UserError] = field(default_factory=list)
    """One for each run that failed. The others go on."""
    notes: list[str] = field(default_factory=list)
    is_whole: bool = False
