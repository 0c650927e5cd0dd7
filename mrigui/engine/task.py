"""What a task supplies. Nothing here imports torch, so the window can list tasks before it loads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from mrigui.engine.control import Control
from mrigui.engine.events import PictureRow, PredictionEvent
from mrigui.engine.models import Blueprint, Model
from mrigui.engine.parameter_maps import ParameterMaps
from mrigui.engine.settings import InferenceSettings, TrainingSettings
from mrigui.engine.simulator import AnySimulator
from mrigui.files import digest
from mrigui.scans.case import Case
from mrigui.scans.opening import Progress
from mrigui.scans.volume import Volume

if TYPE_CHECKING:
    from torch import nn

    from mrigui.engine.recipe import Recipe


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str = ""
    higher_is_better: bool = True
    digits: int = 3

    def format(self, value: float) -> str:
        return f"{value:.{2 if self.unit else self.digits}f} {self.unit}".strip()


LOSS = Metric("Loss", higher_is_better=False)


@dataclass(frozen=True)
class DataSource:
    folder: Path
    validation: Path | None = None
    start: Model | None = None
    """The model that is fine-tuned or resumed, which the data must suit."""


@dataclass(frozen=True)
class CaseSummary:
    name: str
    detail: str
    held_out: bool


class _Listed(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def detail(self) -> str: ...


def summaries(training: Iterable[_Listed], validation: Iterable[_Listed]) -> tuple[CaseSummary, ...]:
    sides = ((training, False), (validation, True))
    return tuple(CaseSummary(case.name, case.detail, held_out) for cases, held_out in sides for case in cases)


@dataclass(frozen=True)
class DataReport:
    """What was found in a data folder, for the user to see before training starts."""

    layout: str
    cases: tuple[CaseSummary, ...]
    problems: tuple[str, ...] = ()
    """Files that are left out, and why."""
    notes: tuple[str, ...] = ()
    preview: PictureRow = field(default_factory=dict)

    @cached_property
    def fingerprint(self) -> str:
        return digest([repr(case) for case in self.cases])

    @property
    def split(self) -> str:
        held_out = sum(case.held_out for case in self.cases)
        return f"{len(self.cases) - held_out} for training, {held_out} for validation"


class TrainingData(Protocol):
    @property
    def report(self) -> DataReport: ...


@dataclass(frozen=True)
class Scored:
    """One test case: the model's metrics, and those of the task's plain baseline."""

    name: str
    metrics: Mapping[str, float]
    baseline: Mapping[str, float]
    outputs: Mapping[str, Volume]
    picture: PictureRow


class Predictor(Protocol):
    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        """Yield tiles or whole frames as they finish, and last a `Result`."""


Training = TypeVar("Training", bound=TrainingSettings)
Inference = TypeVar("Inference", bound=InferenceSettings)
Data = TypeVar("Data", bound=TrainingData)


class Task(ABC, Generic[Training, Inference, Data]):
    """The methods that need torch import it themselves."""

    name: str
    title: str
    summary: str
    data_help: str
    """How a training folder is laid out."""
    training_settings: type[Training]
    inference_settings: type[Inference]
    metrics: Mapping[str, Metric]
    """What validation and evaluation report. The first picks the best model, unless the user picks another."""
    baseline: str
    """What a model is compared with."""
    methods: tuple[Model, ...] = ()
    imports: str = ""
    """What kind of folder `import_model` reads, if any."""
    simulator: AnySimulator | None = None
    """How its input is simulated from a good scan, if it can be."""

    @abstractmethod
    def jobs(self, model: Model, case: Case, settings: Inference) -> list[Case]:
        """The case as inputs for the predictor: whole, or scan by scan. Raises `UserError` if it does not fit."""

    @abstractmethod
    def predictor(self, model: Model, settings: Inference) -> Predictor: ...

    @abstractmethod
    def load_data(self, source: DataSource, settings: Training, progress: Progress) -> Data: ...

    @abstractmethod
    def blueprint(self, data: Data, settings: Training, start: Model | None) -> Blueprint:
        """Plan a new run. The plan is stored, so a resumed run keeps it."""

    @abstractmethod
    def network(self, blueprint: Blueprint) -> nn.Module: ...

    @abstractmethod
    def recipe(self, data: Data, settings: Training, blueprint: Blueprint) -> Recipe[Any]: ...

    @abstractmethod
    def score(self, model: Model, folder: Path, settings: Inference, control: Control) -> Iterator[Scored | str]:
        """Score each case in a test folder, or say in a sentence why it was left out."""

    @abstractmethod
    def write_sample_data(self, folder: Path) -> Path:
        """Generate a small training set, and return the folder to train on."""

    def channels(self, model: Model, case: Case) -> Mapping[str, Volume | None]:
        """For a task with a `ChannelAssignment`: each of the model's channels, and the scan that it plainly is."""
        return {}

    def parameter_maps(self, job: Case, settings: Inference, outputs: Mapping[str, Volume]) -> ParameterMaps | None:
        """For a task whose `Result` has `maps`: the same again from stored outputs, without running the model."""
        return None

    def network_inputs(self, model: Model) -> Mapping[str, tuple[int, ...]]:
        """For a plain feed-forward network: each input's shape after the batch, with 0 for a free side."""
        return {}

    def import_model(self, source: Path, destination: Path) -> None:
        """Write a model file from another program's."""
        raise NotImplementedError

    def metric(self, name: str) -> Metric:
        """`score/part` is one part of the metric `score`."""
        family, _, part = name.partition("/")
        metric = LOSS if family == "loss" else self.metrics.get(family, Metric(family))
        return Metric(f"{metric.title}, {part}", metric.unit, metric.higher_is_better) if part else metric


AnyTask = Task[Any, Any, Any]
TaskLookup = Callable[[str], AnyTask]
