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


class Speedometer:
    """Measures a run's speed over its last few reports."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._readings = deque([_Reading(progress.step, progress.seconds)], maxlen=_REPORTS_FOR_SPEED)

    @property
    def seconds_since_reading(self) -> float:
        return self._progress.seconds - self._readings[-1].seconds

    def read(self) -> float:
        """Take a reading, and return the steps per second since the oldest one that is kept."""
        now = _Reading(self._progress.step, self._progress.seconds)
        self._readings.append(now)
        oldest = self._readings[0]
        return (now.step - oldest.step) / max(now.seconds - oldest.seconds, 1e-6)
