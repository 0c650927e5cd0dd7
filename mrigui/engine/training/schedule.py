"""A run's budget, and the learning rate along it."""

import math
from dataclasses import dataclass

from mrigui.engine.settings import DEFAULT_MINUTES, TrainingSettings


@dataclass(frozen=True)
class Budget:
    steps: float
    seconds: float

    @classmethod
    def of(cls, settings: TrainingSettings, steps_per_epoch: float) -> "Budget":
        by_epochs = math.ceil(settings.epochs * steps_per_epoch) if settings.epochs else math.inf
        steps = min(settings.steps or math.inf, by_epochs)
        return cls(steps, 60 * (settings.minutes or (DEFAULT_MINUTES if math.isinf(steps) else math.inf)))

    def progress(self, step: float, seconds: float) -> float:
        return min(1.0, max(step / self.steps, seconds / self.seconds))

    def seconds_left(self, step: int, seconds: float, steps_per_second: float) -> float:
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
            return settings.decay_factor ** min(int(decayed * settings.decay_stages), settings.decay_stages - 1)
        case "polynomial":
            return math.pow(1 - decayed, settings.decay_power)
        case "constant":
            return 1.0
