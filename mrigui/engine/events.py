"""What the engine reports. The window, the terminal and the run's logs all listen to these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from mrigui.engine.parameter_maps import ParameterMaps
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region


@dataclass(frozen=True)
class Status:
    """What is going on while there is nothing to measure yet."""

    text: str


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, and that does not stop the work."""

    text: str


@dataclass(frozen=True)
class Doubt(Notice):
    """A reason why a result may be wrong. It stays with the result, as one of its warnings."""


@dataclass(frozen=True)
class Started:
    """A run begins or resumes at this step, on the device that is described."""

    step: int
    resumed: bool
    device: str


@dataclass(frozen=True)
class Stepped:
    """The steps since the last report, with one value a step in each curve (NaN where a step had none)."""

    steps: Array
    curves: Mapping[str, Array]
    progress: float
    steps_per_second: float
    seconds_left: float
    memory_bytes: int
    waiting_share: float = 0.0
    """The share of the recent time that went on waiting for batches."""


@dataclass(frozen=True)
class Validated:
    """The scores of one validation, and whether they are the run's best so far."""

    step: int
    metrics: Mapping[str, float]
    best: bool


@dataclass(frozen=True)
class Picture:
    """One 2D picture, grey or RGB, with the top row first. `low` is shown as black, and `high` as white."""

    pixels: Array
    low: float = 0.0
    high: float = 1.0


def is_error_map(title: str, picture: Picture) -> bool:
    """Whether a titled picture shows the size of errors, and so wants its scale beside it."""
    return title.startswith("Error") and picture.pixels.ndim == 2


PictureRow = Mapping[str, Picture]
"""One case's pictures by title: input, output, target, error."""


@dataclass(frozen=True)
class Previewed:
    """Pictures of what the network makes of a few validation cases, in one row for each case."""

    step: int
    rows: tuple[PictureRow, ...]


@dataclass(frozen=True)
class Checkpointed:
    """A checkpoint has been written."""

    step: int
    path: Path


@dataclass(frozen=True)
class Paused:
    """A run has paused, or goes on after a pause."""

    paused: bool


class Ending(StrEnum):
    """Why a run ended."""

    COMPLETED = "finished"
    """Its budget ran out."""
    NO_PROGRESS = "stopped early"
    """`patience` validations in a row gave no new best."""
    STOPPED = "stopped"
    """The user stopped it, and keeps its model."""
    INTERRUPTED = "interrupted"
    """It was cancelled, and only saved a checkpoint."""


@dataclass(frozen=True)
class Finished:
    """A run has ended. This is its last event."""

    step: int
    ending: Ending
    model: str | None
    """The name under which the best model is now listed."""


@dataclass(frozen=True)
class OutputBegan:
    """An output that is about to be filled in place. Voxels still to come are NaN, or zero for labels."""

    output: str
    volume: Volume
    device: str


@dataclass(frozen=True)
class TileDone:
    """A region of one frame of an output has been filled in. `progress` runs from 0 to 1."""

    output: str
    region: Region
    frame: int
    progress: float


@dataclass(frozen=True)
class FrameDone:
    """A whole new state of an output, from a method that refines all of it at once."""

    output: str
    volume: Volume
    progress: float


@dataclass(frozen=True)
class Result:
    """What a predictor made of a job. This is its last event."""

    outputs: Mapping[str, Volume]
    found: Mapping[str, object] = field(default_factory=dict)
    """What the method worked out for itself, such as a noise level."""
    inputs: Mapping[str, Volume] = field(default_factory=dict)
    """The scans by channel, as they were used: aligned, and on the outputs' grid."""
    region: Region | None = None
    """The part of that grid that was looked at, if not all."""
    baseline: Volume | None = None
    """What the first output should be compared with, where that is not its source."""
    maps: ParameterMaps | None = None
    """Where the outputs are parameter maps: how they follow from the inputs."""
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For a simulated input: the result's metrics against the truth, and then those of the task's baseline."""


TrainingEvent = Status | Notice | Started | Stepped | Validated | Previewed | Checkpointed | Paused | Finished
PredictionEvent = Status | Notice | OutputBegan | TileDone | FrameDone | Result
Listener = Callable[[TrainingEvent], None]
