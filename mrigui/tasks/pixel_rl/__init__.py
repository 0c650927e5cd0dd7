"""`pixel-rl`: a reconstruction that can be read, since each pixel only picks among named filters."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING

from mrigui.engine.models import Blueprint, Model
from mrigui.engine.task import Metric
from mrigui.tasks.kspace.data import RawData
from mrigui.tasks.kspace.task import METRICS, SupervisedRawTask
from mrigui.tasks.pixel_rl.settings import ACTIONS, STRENGTH_LIMITS, Network, PixelInference, PixelTraining

if TYPE_CHECKING:
    from mrigui.networks.agent import Agent
    from mrigui.tasks.pixel_rl.method import PixelMethod
    from mrigui.tasks.pixel_rl.training import PixelRecipe


class PixelRL(SupervisedRawTask[PixelTraining, PixelInference]):
    """The task of pixel-wise reinforcement learning, after Li et al. (2020)."""

    name = "pixel-rl"
    title = "Pixel-wise RL"
    summary = "Reconstructs undersampled k-space by choosing a named filter for each pixel, step by step."
    training_settings = PixelTraining
    inference_settings = PixelInference
    network_settings = Network
    metrics = METRICS | {
        "gain_without_policy": Metric("Gain with no policy", "dB"),
        "gain_without_consistency": Metric("Gain of the policy alone", "dB"),
        "reward": Metric("Reward"),
        "strength": Metric("Strength"),
    }
    controls = MappingProxyType({"gain_without_policy": "policy", "gain_without_consistency": "consistency"})

    def method(self, model: Model, settings: PixelInference) -> PixelMethod:
        from mrigui.engine.weights import load_network
        from mrigui.tasks.pixel_rl.method import PixelMethod

        network = load_network(model, self.network)
        return PixelMethod(network, _shape(model.metadata.blueprint).episode_steps, settings)

    def network(self, blueprint: Blueprint) -> Agent:
        from mrigui.networks.agent import Agent

        return Agent(_shape(blueprint).width, len(ACTIONS), len(STRENGTH_LIMITS))

    def recipe(self, data: RawData, settings: PixelTraining, blueprint: Blueprint) -> PixelRecipe:
        from mrigui.tasks.pixel_rl.training import PixelRecipe

        return PixelRecipe(data, settings, _shape(blueprint).episode_steps)


def _shape(blueprint: Blueprint) -> Network:
    return Network.model_validate(blueprint.network)
