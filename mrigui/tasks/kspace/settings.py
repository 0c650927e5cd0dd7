"""The settings that every reconstruction has."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from mrigui.engine.setting_types import AxisNames
from mrigui.engine.settings import InferenceSettings, Settings, TrainingSettings, setting
from mrigui.scans.kspace import AXES

MaskKind = Literal["regular", "random", "gaussian", "regular-2d", "gaussian-2d", "poisson"]
Acceleration = Annotated[float, Field(gt=1, le=32)]
Percent = Annotated[float, Field(gt=0, le=100)]
_PAIR: dict[str, Any] = {"min_length": 2, "max_length": 2}
SIMULATION = "Simulation"


class Undersampling(Settings):
    """How a faster scan is simulated from a fully sampled one, or from a magnitude image."""

    acceleration: float | None = setting(
        None, "Undersample a fully sampled scan or a magnitude image by this factor first.", SIMULATION, gt=1, le=32
    )
    mask: MaskKind = setting(
        "gaussian",
        "Regular, random or Gaussian lines; or points: regular, Gaussian or on Poisson discs. A regular mask has its "
        "centre on top of the factor, as on a scanner, so that 4 comes to about 3.2.",
        SIMULATION,
    )
    centre: float = setting(
        8.0, "Share of the lines that are fully sampled in the middle.", SIMULATION, "%", gt=0, le=50
    )
    coils: int = setting(1, "Coils to simulate for a magnitude image.", SIMULATION, ge=1, le=64)
    noise: float = setting(
        1.0, "Noise added to a magnitude image, of its 99th percentile.", SIMULATION, "%", ge=0, le=100
    )
    seed: int = setting(0, "Seeds all that is random.", SIMULATION, ge=0, lt=2**32)


class _NamedAxes(Settings):
    """How raw data is read, in training and in use alike."""

    axes: AxisNames = setting(
        None, "The axes of a bare array, such as coil, readout, phase.", "Data", unset="worked out, or asked for"
    )
    virtual_coils: int = setting(12, "More coils than this are compressed.", "Data", ge=2, le=64)

    @field_validator("axes")
    @classmethod
    def _known_axes(cls, value: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Check the axes' names, and bring them into lower case and the singular."""
        if value is None:
            return None
        names = tuple(name.lower().removesuffix("s") for name in value)
        distinct = set(names)
        if len(distinct) < len(names) or not {"readout", "phase"} <= distinct <= set(AXES):
            raise ValueError("it should name each axis once: readout, phase, and any of coil, slice and frame")
        return names


class RawInference(Undersampling, _NamedAxes, InferenceSettings):
    """The settings for running any reconstruction."""


class RawTraining(_NamedAxes, TrainingSettings):
    """The settings for training any reconstruction."""


class SupervisedTraining(RawTraining):
    """The settings for training on fully sampled scans, which are undersampled anew for each batch."""

    masks: tuple[MaskKind, ...] = setting(get_args(MaskKind), "The masks to train for.", "Data", min_length=1)
    accelerations: tuple[Acceleration, ...] = setting(
        (2.0, 6.0), "Least and most acceleration of lines. Points get 1.6 times as much.", "Data", **_PAIR
    )
    noise_range: tuple[Percent, ...] = setting(
        (0.1, 4.0), "Least and most noise added to magnitude scans, of the 99th percentile.", "Data", "%", **_PAIR
    )
    multi_coil_share: float = setting(
        0.3, "Share of the batches of magnitude scans that get several simulated coils.", "Data", ge=0, le=1
    )

    @model_validator(mode="after")
    def _ranges_in_order(self) -> Self:
        for name in ("accelerations", "noise_range"):
            least, most = getattr(self, name)
            if least > most:
                raise ValueError(f"{name} should give the lower number first")
        return self
