"""How far a run has come, and how fast it goes."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

_REPORTS_FOR_SPEED = 40


@dataclass
class Progress:
    """What a checkpoint keeps of the training loop. The names of the fields are stored."""

    step: int = 0
    seconds: float = 0.0
    """The time that counts against the budget, without pauses."""
    validated_step: int = -1
    validated_stage: int = -1
    """The stage of the last scheduled validation. A run is cut into stages, each with one validation."""
    best: float | None = None
    """The best score so far, with the sign that makes higher better."""
    validations_since_best: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    """Those of the last validation."""

    @property
    def is_validated(self) -> bool:
        """Whether the weights have been validated as they are now."""
        return self.validated_step == self.step


class _Reading(NamedTuple):
    step: int
    seconds: float
    seconds_waited: float


class Pace(NamedTuple):
    """How fast a run goes, and the share of its time in which it waits for batches."""

    steps_per_second: float
    waiting_share: float


class Speedometer:
    """Measures a run's speed over its last few reports."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._readings = deque([_Reading(progress.step, progress.seconds, 0.0)], maxlen=_REPORTS_FOR_SPEED)

    @property
    def seconds_since_reading(self) -> float:
        return self._progress.seconds - self._readings[-1].seconds

    def read(self, seconds_waited: float) -> Pace:
        """Take a reading, and return the pace since the oldest one that is kept. `seconds_waited` is a running sum."""
        now = _Reading(self._progress.step, self._progress.seconds, seconds_waited)
        self._readings.append(now)
        oldest = self._readings[0]
        seconds = max(now.seconds - oldest.seconds, 1e-6)
        return Pace((now.step - oldest.step) / seconds, (now.seconds_waited - oldest.seconds_waited) / seconds)
