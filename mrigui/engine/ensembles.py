"""Ensembles: one model file that holds the models of several folds, and gives the mean of their results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.events import FrameDone, Notice, OutputBegan, PredictionEvent, Result, TileDone
from mrigui.engine.models import Model, loaded
from mrigui.engine.task import Predictor
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.volume import Kind


def members_of(model: Model) -> list[Model]:
    """The models that an ensemble holds. Any other model, or a method, is its own only member."""
    from mrigui.engine.weights import content_of, read_weights
    from mrigui.networks.ensemble import member_weights

    model = loaded(model)
    if not model.metadata.members:
        return [model]
    weights = read_weights(model)
    members = []
    for index, blueprint in enumerate(model.metadata.members):
        metadata = model.metadata.model_copy(update={"blueprint": blueprint, "members": ()})
        content, metadata = content_of(member_weights(weights, index), metadata)
        members.append(replace(model, metadata=metadata, content=content))
    return members


def averaged(model: Model, predictor_of: Callable[[Model], Predictor]) -> Predictor:
    """Make a model's predictor. That of an ensemble averages each output, so all of them must be images or maps."""
    predictors = [predictor_of(member) for member in members_of(model)]
    return _MeanPredictor(predictors) if predictors[1:] else predictors[0]


@dataclass(frozen=True)
class _MeanPredictor:
    """Runs the members in turn. The first fills the outputs in, and each further one is added as it ends."""

    members: Sequence[Predictor]

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        mean: Result | None = None
        told: set[Notice] = set()
        for done, member in enumerate(self.members):
            for event in member.predict(case, control):
                if isinstance(event, Result):
                    mean = _with_one_more(mean, event, done) if mean else event
                elif isinstance(event, TileDone | FrameDone):
                    yield replace(event, progress=(done + event.progress) / len(self.members))
                elif isinstance(event, Notice):
                    if event not in told:
                        yield event
                    told.add(event)
                elif not (done and isinstance(event, OutputBegan)):
                    yield event
        assert mean is not None
        yield replace(mean, found={**mean.found, "ensemble_members": len(self.members)})


def _with_one_more(mean: Result, result: Result, count: int) -> Result:
    """Add a result, in place, to the mean of `count` others."""
    for name, volume in mean.outputs.items():
        if volume.kind not in (Kind.IMAGE, Kind.MAP) or volume.voxels.dtype.kind != "f":
            raise UserError(f"The output {name} is no image or map of real numbers, so an ensemble has no mean of it.")
        voxels = volume.voxels
        is_known = np.isfinite(voxels)  # an infinite voxel is handed through, and would turn into NaN
        with np.errstate(invalid="ignore"):
            change = (result.outputs[name].voxels - voxels) / (count + 1)
        np.add(voxels, change, out=voxels, where=is_known)
    return mean
