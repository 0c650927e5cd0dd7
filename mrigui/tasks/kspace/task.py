"""The part of a task's description that is the same for every reconstruction."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, TypeVar

from mrigui.engine.control import Control
from mrigui.engine.ensembles import members_of
from mrigui.engine.models import Blueprint, Model
from mrigui.engine.settings import Settings
from mrigui.engine.task import DataSource, Metric, Predictor, Scored, Task, TrainingData
from mrigui.scans.case import Case
from mrigui.scans.opening import Progress
from mrigui.scans.sample import write_sample_set
from mrigui.tasks.common import IMAGE_METRICS, LESION_METRIC, SPOTS_METRIC, blueprint_from
from mrigui.tasks.kspace.data import RawData, load_data
from mrigui.tasks.kspace.inputs import raw_jobs
from mrigui.tasks.kspace.settings import RawInference, RawTraining
from mrigui.tasks.kspace.undersampler import Undersampler

if TYPE_CHECKING:
    from mrigui.tasks.kspace.predictor import Method

METRICS = {
    **IMAGE_METRICS,
    "nmse": Metric("NMSE", higher_is_better=False, digits=4),
    **LESION_METRIC,
    **SPOTS_METRIC,
}
Training = TypeVar("Training", bound=RawTraining)
Inference = TypeVar("Inference", bound=RawInference)
Data = TypeVar("Data", bound=TrainingData)


class RawTask(Task[Training, Inference, Data]):
    """A task that reconstructs raw data slice by slice. A subclass supplies the `method` for one slice."""

    metrics = METRICS
    baseline = "zero-filling"
    simulator = Undersampler()
    network_settings: type[Settings]
    """The part of the training settings that describes the network, and is stored in a model."""
    controls: Mapping[str, str] = MappingProxyType({})
    """Metrics that give the gain with one setting turned off, each with its setting."""

    @abstractmethod
    def method(self, model: Model, settings: Inference) -> Method | None:
        """How this model reconstructs one slice, or None for zero-filling."""

    def jobs(self, model: Model, case: Case, settings: Inference) -> list[Case]:
        return raw_jobs(case, settings)

    def predictor(self, model: Model, settings: Inference) -> Predictor:
        from mrigui.tasks.kspace.ensembles import MeanMethod
        from mrigui.tasks.kspace.predictor import RawPredictor

        first, *others = (self.method(member, settings) for member in members_of(model))
        method = MeanMethod(list(filter(None, [first, *others]))) if others else first
        return RawPredictor(method, settings)

    def blueprint(self, data: Data, settings: Training, start: Model | None) -> Blueprint:
        return blueprint_from(settings, self.network_settings, ["2D Cartesian k-space"], start)

    def score(self, model: Model, folder: Path, settings: Inference, control: Control) -> Iterator[Scored | str]:
        from mrigui.tasks.kspace.scoring import score_folder

        return score_folder(partial(self.predictor, model), folder, settings, self.controls, control)

    def write_sample_data(self, folder: Path) -> Path:
        return write_sample_set(folder) / "images"


class SupervisedRawTask(RawTask[Training, Inference, RawData]):
    """A reconstruction that learns from scans whose true image is known."""

    data_help = "A folder of fully sampled raw files, or of magnitude scans, from which k-space is simulated."

    def load_data(self, source: DataSource, settings: Training, progress: Progress) -> RawData:
        return load_data(source, settings, progress)
