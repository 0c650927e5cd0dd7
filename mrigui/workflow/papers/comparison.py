"""Scoring several models on the same cases, with intervals and a paired test."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from mrigui.engine.control import Control
from mrigui.engine.evaluation import Evaluation, evaluate
from mrigui.engine.models import Model, changed_code_warning
from mrigui.engine.task import AnyTask, Scored
from mrigui.errors import UserError
from mrigui.files import file_safe, unused
from mrigui.scans.voxels import Array
from mrigui.tasks import task_of

_RESAMPLES = 10_000
_CONFIDENCE = 0.95
_FEWEST_FOR_A_TEST = 6
"""With fewer pairs, the signed-rank test cannot reach p < 0.05."""


@dataclass(frozen=True)
class Summary:
    """One model's scores in one metric. A figure that too few cases leave undefined is NaN."""

    model: str
    metric: str
    cases: int
    """Those in which every compared model has this score."""
    mean: float
    sd: float
    low: float
    high: float
    """With `low`, the 95% percentile bootstrap interval of the mean."""
    difference: float
    """The mean of its scores minus the first model's."""
    p: float
    """Of the two-sided Wilcoxon signed-rank test against the first model, with no correction for several tests."""


@dataclass(frozen=True)
class Comparison:
    """The evaluations of one model or more on one test folder. The others are tested against the first."""

    task: AnyTask
    evaluations: Mapping[str, Evaluation]
    doubts: tuple[str, ...] = ()

    @cached_property
    def case_names(self) -> list[str]:
        """The cases that every model could score."""
        first, *others = ([case.name for case in each.cases] for each in self.evaluations.values())
        return [name for name in first if all(name in names for names in others)]

    @property
    def metrics(self) -> list[str]:
        """The scores that every model has."""
        first, *others = (each.mean.metrics for each in self.evaluations.values())
        return [name for name in first if all(name in metrics for metrics in others)]

    def scores(self, metric: str) -> Array:
        """One metric's scores, as (model, case)."""
        rows = []
        for evaluation in self.evaluations.values():
            by_case = {case.name: case.metrics.get(metric, np.nan) for case in evaluation.cases}
            rows.append([by_case[name] for name in self.case_names])
        return np.array(rows, float)

    def best_first(self) -> list[str]:
        """The cases, from the first model's best to its worst by the first score. An undefined score comes last."""
        metric = self.metrics[0]
        sign = -1 if self.task.metric(metric).higher_is_better else 1
        return [self.case_names[index] for index in np.argsort(sign * self.scores(metric)[0])]

    @cached_property
    def summaries(self) -> list[Summary]:
        """One for each metric and model."""
        summaries = []
        for metric in self.metrics:
            scores = self.scores(metric)
            paired = scores[:, np.isfinite(scores).all(0)]
            for index, model in enumerate(self.evaluations):
                summaries.append(summarise(model, metric, paired[index], paired[0] if index else None))
        return summaries

    @property
    def warnings(self) -> list[str]:
        """A sentence on each reason why the figures may mislead."""
        is_alone = len(self.evaluations) == 1
        warnings = list(self.doubts)
        for model, evaluation in self.evaluations.items():
            warnings += [warning if is_alone else f"{model}: {warning}" for warning in evaluation.warnings]
        if is_alone:
            return warnings
        count = len(self.case_names)
        if any(len(evaluation.cases) > count for evaluation in self.evaluations.values()):
            warnings.append(f"Only {count} cases could be scored by every model, and the comparison keeps to those.")
        if count < _FEWEST_FOR_A_TEST:
            warnings.append(f"{count} cases are too few for the test to show a difference, or for a sound interval.")
        if partly := [metric for metric in self.metrics if _is_partly_defined(self.scores(metric))]:
            warnings.append(
                f"In some cases {', '.join(partly)} is undefined for only some models, as when one finds nothing. "
                "Those cases are left out of that score for all, which flatters the model that failed."
            )
        return warnings

    @property
    def left_out(self) -> list[str]:
        """A sentence on each case that could not be scored."""
        problems = dict.fromkeys(problem for each in self.evaluations.values() for problem in each.problems)
        return [f"{problem} It was left out." for problem in problems]

    def facts(self, first_name: str) -> dict[str, Any]:
        """All of it as plain values, for a script. The first model's scores are at the top level."""
        (_, first), *others = self.evaluations.items()
        return {
            "model": first_name,
            "baseline": self.task.baseline,
            **_facts_of(first),
            "warnings": self.warnings,
            "against": [{"model": name, **_facts_of(evaluation)} for name, evaluation in others],
            "summary": [asdict(summary) for summary in self.summaries],
        }


def _facts_of(evaluation: Evaluation) -> dict[str, object]:
    cases = [_scores_of(case) for case in evaluation.cases]
    return {"cases": cases, "mean": _scores_of(evaluation.mean), "problems": evaluation.problems}


def _scores_of(case: Scored) -> dict[str, object]:
    return {"name": case.name, "metrics": dict(case.metrics), "baseline": dict(case.baseline)}


def _is_partly_defined(scores: Array) -> bool:
    is_defined = np.isfinite(scores)
    return bool((is_defined.any(0) & ~is_defined.all(0)).any())


def summarise(model: str, metric: str, scores: Array, reference: Array | None) -> Summary:
    """Summarise finite scores. `reference` has the first model's scores of the same cases."""
    count = len(scores)
    if count < 2:
        mean = float(scores[0]) if count else np.nan
        difference = mean - float(reference[0]) if count and reference is not None else np.nan
        return Summary(model, metric, count, mean, np.nan, np.nan, np.nan, difference, np.nan)
    interval = scipy.stats.bootstrap(
        (scores,),
        np.mean,
        n_resamples=_RESAMPLES,
        batch=1000,
        confidence_level=_CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    difference = np.nan
    p = np.nan
    if reference is not None:
        differences = scores - reference
        difference = float(differences.mean())
        p = float(scipy.stats.wilcoxon(differences).pvalue) if differences.any() else 1.0
    sd = float(scores.std(ddof=1))
    return Summary(
        model, metric, count, float(scores.mean()), sd, float(interval.low), float(interval.high), difference, p
    )


def compare(
    models: Sequence[Model],
    folder: Path,
    settings: Mapping[str, object],
    out: Path | None,
    control: Control,
    listener: Callable[[str, Scored], None] = lambda *_: None,
) -> Comparison:
    """Score each model on a test folder. With several, each writes its cases into a folder of its own in `out`."""
    task = task_of(models[0])
    for model in models:
        if task_of(model).metrics.keys().isdisjoint(task.metrics):
            raise UserError(f"{model.name} and {models[0].name} have no score in common, so they cannot be compared.")
    parsed = [task_of(model).inference_settings.parse(settings) for model in models]
    evaluations: dict[str, Evaluation] = {}
    for model, own_settings in zip(models, parsed, strict=True):
        name = unused(_name_of(model), evaluations)
        own_out = out / file_safe(name) if out and len(models) > 1 else out
        scored = partial(listener, name)
        evaluations[name] = evaluate(task_of(model), model, folder, own_settings, own_out, control, scored)
    doubts = [changed_code_warning(model.metadata.blueprint) for model in models]
    comparison = Comparison(task, evaluations, tuple(filter(None, doubts)))
    if not comparison.case_names:
        raise UserError(f"No case in {folder} could be scored by every model.")
    return comparison


def _name_of(model: Model) -> str:
    """A model's name. Every run calls its model `best`, so that one goes by its run's name."""
    return model.path.parent.name if model.path and model.name == "best" else model.name
