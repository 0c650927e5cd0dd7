import copy

import pytest
import torch
from torch import nn

from mrigui.engine.hardware.thin_convolutions import guard_thin_convolutions
from mrigui.engine.recipe import Losses, Recipe
from mrigui.engine.settings import TrainingSettings
from mrigui.engine.training.learner import Learner
from mrigui.engine.training.team import Team

CHANNELS = 16


class Squares(Recipe):
    """The loss is the mean square of the output, on the same input at each step."""

    validate = None

    def __init__(self, sides):
        self.features = torch.randn(2, CHANNELS, *sides)

    def batch(self, rng):
        return {"features": self.features}

    def losses(self, network, batch, step):
        return Losses({"square": network(batch["features"]).float().square().mean()})


def mixed_gradient(layer, recipe):
    """How far one plain step in mixed precision, with a learning rate of 1, moves a copy of the layer."""
    settings = TrainingSettings(optimiser="sgd", momentum=0, weight_decay=0, learning_rate=1, clip=0, precision="mixed")
    learner = Learner(copy.deepcopy(layer), recipe, settings, Team(torch.device("cpu")), 1)
    learner.step(0, 1)
    learner.close()
    return layer.weight - learner.network.weight


def exact_gradient(layer, recipe):
    """The gradient in float64, for which torch does not use oneDNN."""
    doubled = copy.deepcopy(layer).double()
    doubled(recipe.features.double()).square().mean().backward()
    return doubled.weight.grad


@pytest.mark.parametrize(
    ("kind", "kernel", "stride", "sides"),
    [
        (nn.Conv3d, 3, 1, (2, 2, 2)),
        (nn.Conv3d, 3, 1, (2, 16, 16)),
        (nn.Conv3d, 3, 2, (16, 1, 16)),
        (nn.Conv3d, 5, 1, (4, 16, 16)),
        (nn.Conv3d, 7, 2, (4, 16, 16)),
        (nn.ConvTranspose3d, 3, 2, (8, 8, 1)),
        (nn.Conv2d, 3, 2, (16, 1)),
        (nn.ConvTranspose2d, 3, 2, (8, 1)),
    ],
)
def test_a_thin_input_gets_the_right_gradient_in_mixed_precision(kind, kernel, stride, sides):
    torch.manual_seed(0)
    layer = kind(CHANNELS, CHANNELS, kernel, stride, padding=kernel // 2)
    recipe = Squares(sides)
    exact = exact_gradient(layer, recipe)
    mixed = mixed_gradient(layer, recipe)
    assert (mixed - exact).norm() < 0.01 * exact.norm()


def test_an_ordinary_input_is_still_convolved_in_bfloat16():
    layer = nn.Conv3d(CHANNELS, CHANNELS, 3, padding=1)
    features = torch.randn(2, CHANNELS, 4, 4, 4)
    with torch.autocast("cpu", torch.bfloat16):
        unguarded = layer(features)
        guard_thin_convolutions(layer)
        assert torch.equal(layer(features), unguarded)


def test_a_guarded_layer_keeps_its_keyword_arguments():
    layer = nn.ConvTranspose2d(CHANNELS, CHANNELS, 3, 2, padding=1)
    guard_thin_convolutions(layer)
    with torch.autocast("cpu", torch.bfloat16):
        output = layer(torch.randn(2, CHANNELS, 2, 2), output_size=(4, 4))
    assert output.shape[2:] == (4, 4)
