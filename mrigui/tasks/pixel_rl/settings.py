"""The settings of `pixel-rl`, and the names of its actions."""

from typing import Literal

from mrigui.engine.settings import Schedule, Settings, TrainingSettings, setting, with_default
from mrigui.tasks.kspace.settings import RawInference, SupervisedTraining

FIXED_ACTIONS = ("nothing", "box", "median", "Gaussian", "bilateral", "darken")
STRENGTH_LIMITS = {
    "Laplacian": 0.2,
    "Sobel +readout": 0.2,
    "Sobel −readout": 0.2,
    "Sobel +phase": 0.2,
    "Sobel −phase": 0.2,
    "unsharp mask": 1.0,
}
"""The sharpening actions, each with the most of its filter's response that it may add."""
ACTIONS = (*FIXED_ACTIONS, *STRENGTH_LIMITS)
_RL = "Reinforcement learning"
_PLANNER = "Planner"
SETTINGS_OF_AGENT = {
    "planner": ("strip", "lesion_weight", "exploration", "reach_weight"),
    "actor-critic": (
        "patch",
        "policy_gradient",
        "warmup_episodes",
        "phase_episodes",
        "discount",
        "value_weight",
        "entropy_weight",
        "strength_noise",
        "strength_weight",
        "strength_rate",
    ),
}
"""The training settings that only one kind of agent uses."""


class Network(Settings):
    """The agent's kind, its size and the length of its episodes, which are stored in a model."""

    agent: Literal["actor-critic", "planner"] = setting(
        "actor-critic", "The paper's agent; or a better one, which plans with data consistency at each step.", "Network"
    )
    width: int = setting(64, "Channels of the trunk and the heads.", "Network", ge=2, le=256)
    episode_steps: int = setting(3, "Actions that each pixel takes.", "Network", ge=1, le=16)


class PixelTraining(Network, SupervisedTraining):
    """The settings for training the agent."""

    schedule: Schedule = with_default(TrainingSettings, "schedule", "polynomial")
    decay_power: float = with_default(TrainingSettings, "decay_power", 1.0)
    accumulate: int = with_default(TrainingSettings, "accumulate", 2)
    ema_decay: float = with_default(TrainingSettings, "ema_decay", 0.99)
    multi_coil_share: float = with_default(SupervisedTraining, "multi_coil_share", 0.0)
    reuse: int = with_default(TrainingSettings, "reuse", 8)
    patch: int = setting(56, "Side of a training patch.", "Data", "voxels", ge=16, le=112)

    policy_gradient: Literal["all-actions", "sampled"] = setting(
        "all-actions",
        "Learn from the return of all twelve actions, or of the sampled one alone as the paper does.",
        _RL,
    )
    warmup_episodes: int = setting(1000, "Episodes before the strengths begin to be learnt.", _RL, ge=0)
    phase_episodes: int = setting(4, "Episodes of one phase before the other has its turn.", _RL, ge=1)
    discount: float = setting(1.0, "Weight of the next step's reward.", _RL, ge=0, le=1)
    value_weight: float = setting(0.25, "Weight of the critic's loss.", _RL, ge=0)
    entropy_weight: float = setting(0.1, "Weight of the policy's entropy, which keeps it exploring.", _RL, ge=0)
    strength_noise: float = setting(
        0.2, "Noise on the strengths' logits, from which the critic learns their effect.", _RL, ge=0
    )
    strength_weight: float = setting(0.5, "Weight of the critic's value in the strengths' phase.", _RL, ge=0)
    strength_rate: float = setting(1e-3, "The learning rate of the strengths' SGD.", _RL, gt=0)

    strip: int = setting(32, "Length of a training sample along the readout.", _PLANNER, "voxels", ge=8, le=1024)
    lesion_weight: float = setting(
        10.0, "How much a pixel of a small simulated lesion counts, against other tissue.", _PLANNER, ge=1
    )
    exploration: float = setting(
        0.2, "How far from its aim a pixel's drawn action may lead, of the 99th percentile.", _PLANNER, "%", gt=0, le=10
    )
    reach_weight: float = setting(0.1, "Weight of the gap between an aim and the nearest outcome.", _PLANNER, gt=0)


class PixelInference(RawInference):
    """The settings for running the agent. Either half of the method can be turned off, as a control."""

    policy: bool = setting(True, "Turn off to see what data consistency gains by itself.", "Controls")
    consistency: bool = setting(True, "Turn off to see what the policy gains by itself.", "Controls")
