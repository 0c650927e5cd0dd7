"""What a task supplies. Nothing here imports torch, so the window can list tasks before it loads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
from mrigui.scans.voxels import Array

if TYPE_CHECKING:
    from torch import nn

    from mrigui.engine.recipe import Recipe


@dataclass(frozen=True)
class Metric:
    """How one kind of score is named, compared and printed."""

    title: str
    unit: str = ""
    higher_is_better: bool = True
    digits: int = 3

    def format(self, value: float) -> str:
        """A value with its unit. One that has a unit gets two decimals, and any other gets `digits`."""
        decimals = 2 if self.unit else self.digits
        return f"{value:.{decimals}f} {self.unit}".strip()


LOSS = Metric("Loss", higher_is_better=False)
# Two of the reasons in `DataReport.unused`.
KEPT_BY_FINE_TUNING = "the model in start_from keeps its own"
NO_SPLIT = "the validation cases are given"


@dataclass(frozen=True)
class DataSource:
    """Where a run's data lies: a folder or a manifest, and perhaps a separate one for validation."""

    folder: Path
    validation: Path | None = None
    start: Model | None = None
    """The model that is fine-tuned or resumed, which the data must suit."""
    resumes: bool = False
    """Whether the run has begun already, so that it must keep its split."""


@dataclass(frozen=True)
class CaseSummary:
    """One line in the list of a data folder's cases. A case that is `held_out` serves for validation."""

    name: str
    detail: str
    held_out: bool
    signatures: tuple[str, ...] = field(default=(), repr=False)
    """Those of its scans, by which a copy of it is recognised. They are no part of the report's fingerprint."""
    picture: Callable[[], PictureRow] | None = field(default=None, repr=False, compare=False)
    """Draws the case, when the user selects it."""
    subject: str = field(default="", repr=False)

    @property
    def use(self) -> str:
        """Its side of the split."""
        return "validation" if self.held_out else "training"


class _Listed(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def detail(self) -> str: ...

    @property
    def subject(self) -> str: ...

    @property
    def signatures(self) -> tuple[str, ...]: ...


def summaries(training: Iterable[_Listed], validation: Iterable[_Listed]) -> tuple[CaseSummary, ...]:
    """List the training cases, then the validation cases, for a `DataReport`. A case may have a method `picture`."""

    def summary(case: _Listed, held_out: bool) -> CaseSummary:
        return CaseSummary(
            case.name, case.detail, held_out, case.signatures, getattr(case, "picture", None), case.subject
        )

    return (*(summary(case, False) for case in training), *(summary(case, True) for case in validation))


@dataclass(frozen=True)
class DataReport:
    """What was found in a data folder, for the user to see before training starts."""

    layout: str
    cases: tuple[CaseSummary, ...]
    problems: tuple[str, ...] = ()
    """Files that are left out, and why."""
    notes: tuple[str, ...] = ()
    preview: PictureRow = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    """Why the scores of a run on this data may mislead."""
    unused: Mapping[str, str] = field(default_factory=dict)
    """Each of the task's settings that has no effect on this run, and why, in words to follow "since"."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the list of cases, which tells whether two readings found the same data."""
        return digest([repr(case) for case in self.cases])

    @property
    def split(self) -> str:
        """How many cases are on each side, in words."""
        held_out = sum(case.held_out for case in self.cases)
        return f"{len(self.cases) - held_out} for training, {held_out} for validation"

    @property
    def summary(self) -> str:
        """The layout, the split and how much is left out, in a sentence."""
        left_out = f", {len(self.problems)} left out" if self.problems else ""
        return f"{self.layout}: {self.split}{left_out}."


class TrainingData(Protocol):
    """A task's training data, once it is read. The engine looks only at its report."""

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
    signatures: tuple[str, ...] = ()
    """Those of its scans, which tell whether the model has seen it before."""
    warning: str = ""
    """Why its scores may mislead, in a few words."""
    inputs: Mapping[str, Volume] = field(default_factory=dict)
    truth: Volume | None = None
    """What the first output should be, on its grid. With this and `inputs`, the case can be opened in the viewer."""
    unscored: Array | None = None
    """Marks the voxels whose truth is unknown, and in which no error is shown."""
    viewing_folder: Path | None = None
    """Where the evaluation has written it for that."""


class Predictor(Protocol):
    """A model that is ready to run."""

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        """Yield tiles or whole frames as they finish, and last a `Result`."""


Training = TypeVar("Training", bound=TrainingSettings)
Inference = TypeVar("Inference", bound=InferenceSettings)
Data = TypeVar("Data", bound=TrainingData)


class Task(ABC, Generic[Training, Inference, Data]):
    """One kind of problem that a model can solve: its settings, data, network, training and scoring.

    The methods that need torch import it themselves.
    """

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
    why_no_ensemble: str = "its task does not average results"
    """Why the folds of a sweep do not become one model, in words to follow "since". Empty if they do."""
    simulator: AnySimulator | None = None
    """How its input is simulated from a good scan, if it can be."""

    @abstractmethod
    def jobs(self, model: Model, case: Case, settings: Inference) -> list[Case]:
        """Split a case into the predictor's inputs: whole, or scan by scan. Raise `UserError` if it does not fit."""

    @abstractmethod
    def predictor(self, model: Model, settings: Inference) -> Predictor:
        """Make a model ready to run."""

    @abstractmethod
    def load_data(self, source: DataSource, settings: Training, progress: Progress) -> Data:
        """Read a data folder, and split it into cases for training and for validation."""

    @abstractmethod
    def blueprint(self, data: Data, settings: Training, start: Model | None) -> Blueprint:
        """Plan a new run. The plan is stored, so a resumed run keeps it."""

    @abstractmethod
    def network(self, blueprint: Blueprint) -> nn.Module:
        """Build the network that a blueprint describes, with untrained weights."""

    @abstractmethod
    def recipe(self, data: Data, settings: Training, blueprint: Blueprint) -> Recipe[Any]:
        """The batches, losses and validation of a run on this data."""

    @abstractmethod
    def score(self, model: Model, folder: Path, settings: Inference, control: Control) -> Iterator[Scored | str]:
        """Score each case in a test folder, or say in a sentence why it was left out."""

    @abstractmethod
    def write_sample_data(self, folder: Path) -> Path:
        """Generate a small training set, and return the folder to train on."""

    def channels(self, model: Model, case: Case) -> Mapping[str, Volume | None]:
        """Each of the model's channels, and the scan that it plainly is. For a task with a `ChannelAssignment`."""
        return {}

    def needs_point(self, model: Model, job: Case, settings: Inference) -> bool:
        """Whether this job cannot run while its `Point` setting is unset. The window then sets it to the crosshair."""
        return False

    def parameter_maps(self, job: Case, settings: Inference, outputs: Mapping[str, Volume]) -> ParameterMaps | None:
        """Rebuild a `Result`'s `maps` from its stored outputs, without running the model. None if it has none."""
        return None

    def network_inputs(self, model: Model) -> Mapping[str, tuple[int, ...]]:
        """Each input's shape after the batch, with 0 for a free side. Only for a plain feed-forward network."""
        return {}

    def import_model(self, source: Path, destination: Path) -> None:
        """Write a model file from another program's."""
        raise NotImplementedError

    def ensemble(self, members: Sequence[Model]) -> Blueprint | None:
        """The blueprint from which `network` builds an `Ensemble` of these models, if they are joined as networks.

        Otherwise the ensemble keeps them apart, and `predictor` and `score` average their results.
        """
        return None

    def metric(self, name: str) -> Metric:
        """Describe the metric of this name. A name such as `score/part` means one part of the metric `score`."""
        family, _, part = name.partition("/")
        metric = LOSS if family == "loss" else self.metrics.get(family, Metric(family))
        if not part:
            return metric
        return Metric(f"{metric.title}, {part}", metric.unit, metric.higher_is_better)


AnyTask = Task[Any, Any, Any]
TaskLookup = Callable[[str], AnyTask]
