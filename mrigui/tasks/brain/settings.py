"""The settings of `brain`."""

from mrigui.engine.settings import InferenceSettings, Optimiser, Settings, TrainingSettings, setting, with_default


class BrainNetwork(Settings):
    """What a model file says of its network."""

    width: int = setting(16, "Channels at the first level.", "Network", ge=2, le=128)


class BrainTraining(BrainNetwork, TrainingSettings):
    """The settings for training a model that labels whole heads."""

    optimiser: Optimiser = with_default(TrainingSettings, "optimiser", "muon")
    learning_rate: float = with_default(TrainingSettings, "learning_rate", 3e-3)
    ema_decay: float = with_default(TrainingSettings, "ema_decay", 0.995)
    validation_share: float = with_default(TrainingSettings, "validation_share", 0.1)
    patch: int = setting(64, "Side of a training patch.", "Data", "voxels", ge=16, le=192, multiple_of=8)
    real_share: float = setting(
        0.3, "Share of patches that are cut from real scans, if there are any.", "Data", ge=0, le=1
    )
    lesion_share: float = setting(
        0.7, "Share of FLAIR patches that get pasted lesions. T1 and T2 get fewer.", "Data", ge=0, le=1
    )


class BrainInference(InferenceSettings):
    """The settings for labelling a head."""

    mirror: bool = setting(True, "Average with the head's mirror image. Slower, and a little more exact.")
    lesion_threshold: float | None = setting(
        None,
        "A voxel is lesion above this probability. 1 finds none.",
        unset="0.5 in FLAIR, else 0.9",
        gt=0,
        le=1,
    )
    lesion_certainty: float = setting(
        0.995,
        "A lesion is kept if a voxel of it reaches this probability. Lower finds more faint lesions, and false ones.",
        ge=0,
        le=1,
    )
