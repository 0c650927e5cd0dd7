"""A task that shares nothing with denoising: two alternating optimisers, complex data, and a loss with no target."""

from dataclasses import dataclass

import torch

from mrigui.engine.control import Control
from mrigui.engine.models import Blueprint
from mrigui.engine.recipe import Losses, ParameterGroup, Recipe, Validation
from mrigui.engine.settings import InferenceSettings, TrainingSettings
from mrigui.engine.task import CaseSummary, DataReport, Metric, Task
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import request_run
from mrigui.engine.training.trainer import train

GAIN = 2 - 1j


class ToyNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.zeros(1, dtype=torch.complex64))
        self.free = torch.nn.Parameter(torch.randn(1))


class ToyRecipe(Recipe):
    batch_size, samples_per_epoch = 8, 80
    skips_parameters = True

    def parameter_groups(self, network):
        return {"gain": ParameterGroup([network.gain]), "free": ParameterGroup([network.free], "sgd", 0.05)}

    def batch(self, rng):
        signal = torch.from_numpy(rng.normal(size=(8, 2)).astype("f4").view("c8"))
        return {"signal": signal, "measured": GAIN * signal}

    def losses(self, network, batch, step):
        if step % 2:
            return Losses({"prior": (network.free - 3 + 0.01 * torch.randn(1)).square().sum()}, group="free")
        error = network.gain * batch["signal"] - batch["measured"]
        return Losses({"real": error.real.square().mean(), "imaginary": error.imag.square().mean()}, group="gain")

    def validate(self, network, tiler):
        return Validation({"distance": float((network.gain - GAIN).abs()), "loss": float((network.free - 3).abs())})


@dataclass
class ToyData:
    report = DataReport("toy", (CaseSummary("a", "", False),))


class Toy(Task):
    name = title = summary = data_help = baseline = "toy"
    training_settings, inference_settings = TrainingSettings, InferenceSettings
    jobs = predictor = score = write_sample_data = None

    def __init__(self, recipe=ToyRecipe):
        self.metrics, self.recipe_type = {"distance": Metric("Distance", higher_is_better=False)}, recipe

    def load_data(self, source, settings, progress):
        return ToyData()

    def blueprint(self, data, settings, start):
        return Blueprint()

    def network(self, blueprint):
        return ToyNetwork()

    def recipe(self, data, settings, blueprint):
        return self.recipe_type()


def train_toy(folder, recipe=ToyRecipe, steer=lambda event, control: None, overwrite=False, task=Toy, **settings):
    """Returns every event. `steer` sees each as it comes."""
    events, control = [], Control()
    wanted = Config({"device": "cpu", "learning_rate": 0.1, **settings}, "toy", folder.parent / "data")

    def listener(event):
        events.append(event)
        steer(event, control)

    train(request_run(folder, wanted, lambda _: task(recipe), overwrite), listener, control)
    return events
