"""The settings of `denoise`."""

from typing import Literal, Self

from pydantic import model_validator

from mrigui.engine.settings import MixedInference, TrainingSettings, setting, with_default
from mrigui.scans.content import Intake
from mrigui.tasks.own_networks import OwnParts
from mrigui.tasks.planar import PlanarShape

INTAKE = Intake("denoising")

TEST_NOISE = 0.05
"""The noise that validation and evaluation add to clean scans, as a share of the 99th percentile."""


class DenoiseShape(PlanarShape):
    """What a model stores of its network. One that names no `noise` is for white noise."""

    noise: Literal["scanner", "white"] = setting(
        "white", "The noise to learn: correlated and uneven, as scanners leave it, or only white and even.", "Network"
    )
    slab: int = setting(1, "Slices that are denoised in one pass. More are faster.", "Network", ge=1, le=8)

    @model_validator(mode="after")
    def _slab_is_for_scanner_noise(self) -> Self:
        if self.noise == "white" and self.slab > 1:
            raise ValueError("slab must be 1 where noise is white")
        return self

    @property
    def stack(self) -> int:
        """How many slices the network takes, so that each of the slab's has its neighbours."""
        return self.slices + self.slab - 1


class DenoiseTraining(OwnParts, DenoiseShape, TrainingSettings):
    """The settings for training a denoiser."""

    noise: Literal["scanner", "white"] = with_default(DenoiseShape, "noise", "scanner")
    learning_rate: float = with_default(TrainingSettings, "learning_rate", 2e-3)
    reuse: int = with_default(TrainingSettings, "reuse", 8)
    patch: int = setting(64, "Side of a training patch.", "Data", "voxels", ge=8, le=1024)
    noise_min: float = setting(0.5, "Least noise added, of the scan's 99th percentile.", "Data", "%", gt=0, le=100)
    noise_max: float = setting(10.0, "Most noise added, of the scan's 99th percentile.", "Data", "%", gt=0, le=100)
    lesion_share: float = setting(
        0.3,
        "Share of clean patches that get small lesions, so that the network learns to keep them.",
        "Data",
        ge=0,
        le=1,
    )
    lesion_weight: float = setting(
        4.0,
        "Extra weight of the contrast that those lesions lose. More keeps more, and leaves more noise.",
        "Loss",
        ge=0,
    )

    @model_validator(mode="after")
    def _noise_in_order(self) -> Self:
        if self.noise_min > self.noise_max:
            raise ValueError("noise_min is above noise_max")
        return self


class DenoiseInference(MixedInference):
    """The settings for running a denoiser."""

    sigma: float | None = setting(None, "Noise deviation, in the scan's units.", unset="estimated from the scan", gt=0)
    strength: float = setting(1.0, "Multiplies sigma: lower keeps more texture, higher smooths more.", gt=0, le=10)
    noise_map: bool = setting(False, "Also give the noise's deviation at each voxel, as the output noise.")
