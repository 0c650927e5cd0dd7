"""A run's budget, and the learning rate along it."""

import math
from dataclasses import dataclass

from mrigui.engine.settings import DEFAULT_MINUTES, TrainingSettings


@dataclass(frozen=True)
class Budget:
    """How long a run may last. The first limit to be reached ends it, and one that is not set is infinite."""

    steps: float
    seconds: float

    @classmethod
    def of(cls, settings: TrainingSettings, steps_per_epoch: float) -> "Budget":
        """The budget that the settings give, or the default one in minutes if they give none."""
        by_epochs = math.ceil(settings.epochs * steps_per_epoch) if settings.epochs else math.inf
        steps = min(settings.steps or math.inf, by_epochs)
        unset_minutes = DEFAULT_MINUTES if math.isinf(steps) else math.inf
        minutes = settings.minutes or unset_minutes
        return cls(steps, seconds=60 * minutes)

    def progress(self, step: float, seconds: float) -> float:
        """The share of the budget that is used up, from 0 to 1."""
        return min(1.0, max(step / self.steps, seconds / self.seconds))

    def seconds_left(self, step: int, seconds: float, steps_per_second: float) -> float:
        """Estimate how long the run will still take at this speed."""
        return max(0.0, min((self.steps - step) / steps_per_second, self.seconds - seconds))


def rate_factor(settings: TrainingSettings, progress: float) -> float:
    """The share of the full learning rate at `progress`, from 0 to 1."""
    if progress < settings.warmup:
        return progress / settings.warmup
    decayed = (progress - settings.warmup) / (1 - settings.warmup)
    match settings.schedule:
        case "cosine":
            return (1 + math.cos(math.pi * decayed)) / 2
        case "step":
            stage = min(int(decayed * settings.decay_stages), settings.decay_stages - 1)
            return settings.decay_factor**stage
        case "polynomial":
            return math.pow(1 - decayed, settings.decay_power)
        case "constant":
            return 1.0
