"""The settings of `reconstruct`."""

from mrigui.engine.settings import Optimiser, Settings, TrainingSettings, setting, with_default
from mrigui.tasks.kspace.settings import RawInference, SupervisedTraining


class Network(Settings):
    """The shape of the unrolled network, which is stored in a model."""

    cascades: int = setting(8, "U-Nets, each followed by data consistency.", "Network", ge=1, le=32)
    width: int = setting(24, "Channels at each U-Net's first level.", "Network", ge=2, le=256)
    iterations: int = setting(
        6, "Conjugate gradient steps after each U-Net, for several coils.", "Network", ge=1, le=64
    )
    steered: bool = setting(True, "Let each U-Net say where the measurements should correct its image.", "Network")


class ReconstructTraining(Network, SupervisedTraining):
    """The settings for training the unrolled network."""

    optimiser: Optimiser = with_default(TrainingSettings, "optimiser", "muon")
    learning_rate: float = with_default(TrainingSettings, "learning_rate", 3e-3)
    ema_decay: float = with_default(TrainingSettings, "ema_decay", 0.99)
    reuse: int = with_default(TrainingSettings, "reuse", 16)
    strip: int = setting(40, "Length of a training sample along the readout.", "Data", "voxels", ge=8, le=1024)
    lesion_weight: float = setting(
        3.0, "How much more an error counts in a small simulated lesion than in other tissue.", "Data", ge=1, le=100
    )


class ReconstructInference(RawInference):
    """The settings for running the unrolled network, compressed sensing or zero-filling."""

    penalty: float | None = setting(
        None,
        "compressed-sensing: the weight of the wavelet penalty.",
        "Compressed sensing",
        unset="from the noise",
        gt=0,
    )
    iterations: int = setting(40, "compressed-sensing: ADMM iterations.", "Compressed sensing", ge=1, le=10_000)
