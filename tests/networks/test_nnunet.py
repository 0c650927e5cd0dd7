"""What the small recorded answers of nnU-Net cannot show."""

import copy

import torch

from mrigui.networks.nnunet import Level, PlannedUNet


def test_a_large_and_nearly_flat_window_is_not_lost_to_rounding():
    torch.manual_seed(0)
    levels = [Level(8, (1, 1), (1, 1), 1, 1), Level(8, (3, 3), (2, 2), 1, 0)]
    network = PlannedUNet(1, 2, levels, residual=False)
    images = 50 + torch.randn(1, 1, 512, 512)
    with torch.no_grad():
        exact = copy.deepcopy(network).double()(images.double())
        torch.testing.assert_close(network(images).double(), exact, atol=1e-3, rtol=0)
