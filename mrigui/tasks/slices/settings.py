"""The settings of `slices`."""

from typing import Literal, Self

from pydantic import model_validator

from mrigui.engine.setting_types import ModelName
from mrigui.engine.settings import MixedInference, Optimiser, Settings, TrainingSettings, setting, with_default
from mrigui.scans.content import Intake
from mrigui.tasks.planar import PlanarShape

INTAKE = Intake("reslicing")
Mode = Literal["interpolate", "fuse"]
FACTORS = (2, 3, 4, 5, 6)
"""Into how many thin slices a thick one can be split."""


class _Mode(Settings):
    mode: Mode = setting("interpolate", "Thick slices to thin ones, or two thin ones to a thick one.")


class Network(_Mode, PlanarShape):
    """The purpose and the shape of the network."""

    slices: int = with_default(PlanarShape, "slices", 7)


class Profile(Settings):
    """The slice profile with which a fuse model's thick slices are simulated."""

    profile: Literal["gaussian", "box"] = setting(
        "gaussian", "fuse: the slice profile, where there are no thick scans.", "Data"
    )
    profile_width: float = setting(
        2.5, "fuse: the box's width, or the Gaussian's at half its height.", "Data", "thin slices", ge=0.5, le=12
    )


class Plan(Network, Profile):
    """What a model stores: its network, and how its training pairs were made."""

    learnt_profile: bool = setting(False, "Whether a fuse model made its training pairs.")
    gain: float = setting(1.0, "Of real thick scans, against their thin ones.", gt=0)


class SlicesTraining(Network, Profile, TrainingSettings):
    """The settings of a run that trains either mode."""

    optimiser: Optimiser = with_default(TrainingSettings, "optimiser", "muon")
    learning_rate: float = with_default(TrainingSettings, "learning_rate", 3e-3)
    ema_decay: float = with_default(TrainingSettings, "ema_decay", 0.99)
    reuse: int = with_default(TrainingSettings, "reuse", 8)
    loss: Literal["mse", "l1", "ssim", "l1+ssim", "mse+ssim", "l1+mse"] = setting(
        "mse", "The terms of the loss.", "Loss"
    )
    ssim_weight: float = setting(0.2, "Weight of 1 − SSIM in a mix.", "Loss", gt=0)
    patch: int = setting(40, "Side of a training patch.", "Data", "voxels", ge=16, le=1024)
    forward_model: ModelName = setting(
        None,
        "interpolate: a fuse model that makes the thick slices, for a factor of 2.",
        "Data",
        unset="boxes of 2 to 6",
    )

    @model_validator(mode="after")
    def _forward_model_is_for_interpolation(self) -> Self:
        if self.forward_model and self.mode == "fuse":
            raise ValueError("forward_model is for the mode interpolate")
        return self


class SlicesInference(MixedInference):
    """The settings for reslicing a scan. They override what its header says."""

    factor: int | None = setting(
        None, "Thin slices for each thick one.", unset="what comes nearest to cubes", ge=FACTORS[0], le=FACTORS[-1]
    )
    axis: int | None = setting(None, "The stored axis across the slices.", "Input", unset="from the header", ge=0, le=2)
    thickness: float | None = setting(
        None, "Slice thickness, where there are gaps.", "Input", "mm", unset="the header's, else the spacing", gt=0
    )
    second_stack: bool = setting(True, "Also use a stack of the same contrast in another plane, if any.", "Input")
