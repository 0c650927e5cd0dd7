import torch

from mrigui.networks.planar import SteeredResidual


def test_steering_that_the_weights_take_gives_the_same():
    torch.manual_seed(0)
    block = SteeredResidual(4, 3)
    features, steering = torch.randn(2, 4, 6, 7), torch.randn(1, 3)
    expected = block.steered(features, steering)
    with torch.inference_mode():
        torch.testing.assert_close(block.steered(features, steering), expected)
