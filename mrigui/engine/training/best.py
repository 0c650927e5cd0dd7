"""Deciding which of a run's validations gave its best model."""

import math
from collections.abc import Mapping
from contextlib import suppress

from mrigui.engine.models import read_model
from mrigui.engine.training.progress import Progress
from mrigui.engine.training.runs import RunRequest, is_untrained
from mrigui.errors import UserError
from mrigui.files import write_errors

_MOST_STEPS_OF_A_TRIAL = 20
"""A run this short only tries the set-up, and is not expected to gain anything."""


class BestModel:
    """The record of a run's best score, which it keeps in the run's `Progress`.

    An untrained network is never the best, whatever it scores. The model that a run fine-tunes can be. Every score here
    has the sign that makes higher better, and is minus infinity where it is undefined.
    """

    def __init__(self, request: RunRequest, progress: Progress, first_score: float | None) -> None:
        self._file = request.run.best
        self._progress = progress
        self._is_fine_tuning = bool(request.settings.start_from)
        self._name = request.settings.best_metric or next(iter(request.task.metrics))
        self._metric = request.task.metric(self._name)
        self.first_score = first_score
        """The score before the first step, if it is known."""
        self._drop_unusable_best()
        self._score_found = -math.inf
        with suppress(UserError):
            self._score_found = self._signed(read_model(self._file).metadata.card.scores)

    def _drop_unusable_best(self) -> None:
        """Start the record anew if a resumed run's best model is gone, or is an untrained one of an earlier version."""
        progress = self._progress
        if not self._is_fine_tuning and is_untrained(self._file):
            self.first_score = progress.best
            with write_errors(self._file):
                self._file.unlink()
        if progress.best is not None and not self._file.exists():
            progress.best = None
            progress.validated_step = -1

    def _signed(self, scores: Mapping[str, float]) -> float:
        score = scores.get(self._name, math.nan)
        if not math.isfinite(score):
            return -math.inf
        return float(score if self._metric.higher_is_better else -score)

    def judge(self, scores: Mapping[str, float], scheduled: bool) -> bool:
        """Take in the scores of the present step, and tell whether its model is the new best."""
        if self._name not in scores:
            raise UserError(f"Setting best_metric cannot be {self._name!r}: choose from {', '.join(scores)}.")
        progress = self._progress
        score = self._signed(scores)
        if progress.step == 0:
            self.first_score = score
            if not self._is_fine_tuning:
                return False
        if progress.best is None or score > progress.best:
            progress.best = score
            progress.validations_since_best = 0
            return True
        if scheduled:
            progress.validations_since_best += 1
        # While the metric shows no gain at all, more training is the only thing that speaks for a model.
        return score == progress.best and not self._has_gained()

    @property
    def may_be_replaced(self) -> bool:
        """Whether the best score is as good as that of the file found on resuming, which may be of a later step."""
        return self._progress.best is not None and self._progress.best >= self._score_found

    def _has_gained(self) -> bool:
        """Whether any validation did better than the one before the first step."""
        first_score = -math.inf if self.first_score is None else self.first_score
        return self._progress.best is not None and self._progress.best > first_score

    def warning(self) -> str:
        """Why the run's best model, if it has one, should not be relied on; or nothing."""
        best = self._progress.best
        title = self._metric.title
        if best is None:
            return "The run ended before its first step, so it has no model to list."
        if best == -math.inf:
            return f"{title} was undefined at every validation, so the best model is simply the newest."
        if self._is_fine_tuning and is_untrained(self._file):
            return f"No step improved on the {title} of the model in start_from, so the best model is a copy of that."
        if not self._has_gained() and self._progress.step > _MOST_STEPS_OF_A_TRIAL:
            return f"No validation had a better {title} than the network had before training, so do not rely on it."
        return ""
