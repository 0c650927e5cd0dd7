"""`pixel-rl`: a reconstruction that can be read, since each pixel only picks among named filters."""

from __future__ import annotations

from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING

from mrigui.engine.models import Blueprint, Model
from mrigui.engine.task import DataSource, Metric
from mrigui.scans.opening import Progress
from mrigui.tasks.kspace.data import RawData
from mrigui.tasks.kspace.task import METRICS, SupervisedRawTask
from mrigui.tasks.pixel_rl.settings import (
    ACTIONS,
    SETTINGS_OF_AGENT,
    STRENGTH_LIMITS,
    Network,
    PixelInference,
    PixelTraining,
)

if TYPE_CHECKING:
    from mrigui.networks.agent import Agent
    from mrigui.networks.planner import Planner
    from mrigui.tasks.kspace.predictor import Method
    from mrigui.tasks.pixel_rl.planner_training import PlannerRecipe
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
    why_no_ensemble = "no one sequence of actions would explain a mean of images"
    controls = MappingProxyType({"gain_without_policy": "policy", "gain_without_consistency": "consistency"})

    def method(self, model: Model, settings: PixelInference) -> Method:
        from mrigui.engine.weights import load_network
        from mrigui.networks.planner import Planner
        from mrigui.tasks.pixel_rl.method import PixelMethod, PlannerMethod

        network: Agent | Planner = load_network(model, self.network)
        if isinstance(network, Planner):
            return PlannerMethod(network, settings)
        return PixelMethod(network, _shape(model.metadata.blueprint).episode_steps, settings)

    def load_data(self, source: DataSource, settings: PixelTraining, progress: Progress) -> RawData:
        data = super().load_data(source, settings, progress)
        if settings.start_from:  # that model has an agent of its own
            return data
        unused = dict(data.report.unused)
        for agent, names in SETTINGS_OF_AGENT.items():
            if agent != settings.agent:
                unused |= dict.fromkeys(names, f"the agent is {settings.agent}")
        return replace(data, report=replace(data.report, unused=unused))

    def network(self, blueprint: Blueprint) -> Agent | Planner:
        from mrigui.networks.agent import Agent
        from mrigui.networks.planner import Planner

        shape = _shape(blueprint)
        if shape.agent == "planner":
            return Planner(shape.episode_steps, shape.width, len(STRENGTH_LIMITS))
        return Agent(shape.width, len(ACTIONS), len(STRENGTH_LIMITS))

    def recipe(self, data: RawData, settings: PixelTraining, blueprint: Blueprint) -> PixelRecipe | PlannerRecipe:
        from mrigui.tasks.pixel_rl.planner_training import PlannerRecipe
        from mrigui.tasks.pixel_rl.training import PixelRecipe

        shape = _shape(blueprint)
        if shape.agent == "planner":
            return PlannerRecipe(data, settings)
        return PixelRecipe(data, settings, shape.episode_steps)


def _shape(blueprint: Blueprint) -> Network:
    return Network.model_validate(blueprint.network)
