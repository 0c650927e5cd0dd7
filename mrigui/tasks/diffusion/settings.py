"""The settings of `diffusion`."""

from typing import Literal

from mrigui.engine.settings import BASIC, Optimiser, Settings, TrainingSettings, setting, with_default
from mrigui.tasks.kspace.settings import MaskKind, RawInference, RawTraining

ADDED_NOISE = 1.0
"""The noise that a magnitude scan gets unless `sigma_0` is set, in per cent of its 99th percentile."""
_CORRUPTION = "Corrupting clean scans"
_LOSS = "Loss"


class Network(Settings):
    """The denoiser's shape and its loss. Both are stored in a model, since the loss decides how it is sampled."""

    cascades: int = setting(5, "U-Nets in the denoiser.", "Network", ge=1, le=32)
    width: int = setting(24, "Channels at each U-Net's first level.", "Network", ge=2, le=256)
    loss: Literal["hidden-lines", "self-taught", "gsure", "oracle"] = setting(
        "hidden-lines",
        "GSURE with some lines withheld; the same with its own images, which gives an error bar; plain GSURE; "
        "or the loss on clean scans.",
    )

    @property
    def is_guided(self) -> bool:
        """Whether the denoiser learns to take clean measured lines beside its noisy image."""
        return self.loss != "gsure"


class StoredNetwork(Network):
    """All that a model stores about its denoiser."""

    error_bar: bool = setting(False, "Whether it has the part that predicts each pixel's error.")


class DiffusionTraining(Network, RawTraining):
    """The settings for training the denoiser."""

    optimiser: Optimiser = with_default(TrainingSettings, "optimiser", "muon")
    learning_rate: float = with_default(TrainingSettings, "learning_rate", 3e-3)
    ema_decay: float = with_default(TrainingSettings, "ema_decay", 0.99)
    reuse: int = with_default(TrainingSettings, "reuse", 16)
    strip: int = setting(32, "Length of a training sample along the readout.", "Data", "voxels", ge=8, le=1024)

    sigma_0: float | None = setting(
        None,
        "Noise in each real component, of the scan's 99th percentile.",
        _LOSS,
        "%",
        unset=f"estimated for raw data, and {ADDED_NOISE:g}% is added to magnitude scans",
        gt=0,
        le=100,
    )
    divergence_weight: float = setting(
        1.0, "Lambda, as a multiple of sigma_0². The loss is unbiased at 1.", _LOSS, ge=0
    )
    hidden_share: float = setting(0.3, "Share of the measured outer lines that are withheld.", _LOSS, gt=0, lt=1)
    lesion_weight: float = setting(
        10.0, "Self-taught: how much a pixel of a small simulated lesion counts, against other tissue.", _LOSS, ge=1
    )

    acceleration: float = setting(
        4.0, "For fully sampled scans: by how much each slice is undersampled.", _CORRUPTION, gt=1, le=32
    )
    mask: MaskKind = setting("gaussian", "The kind of each slice's one mask.", _CORRUPTION)
    centre: float = setting(
        8.0, "Share of the lines that are fully sampled in the middle.", _CORRUPTION, "%", gt=0, le=50
    )
    slices_per_scan: int = setting(150, "The most slices that are taken from one scan.", _CORRUPTION, ge=1)


class DiffusionInference(RawInference):
    """The settings for drawing samples."""

    samples: int = setting(
        4, "Samples to draw. Their mean is the result. With two or more, it comes with its uncertainty.", ge=1, le=64
    )
    steps: int = setting(4, "Denoising steps for each sample.", ge=1, le=1000)
    eta: float = setting(1.0, "Fresh noise at each step: 0 is DDIM, and 1 is DDPM.", "Sampling", ge=0, le=1)
    seed: int = setting(0, "Seeds all that is random.", BASIC, ge=0, lt=2**32)
    generate: bool = setting(
        False, "Draw images from noise alone, of the scan's size, to see what the model has learnt.", "Sampling"
    )
