import math

import pytest
import torch

from mrigui.physics.noise import add_rician, estimate_sigma


def seeded():
    return torch.Generator().manual_seed(0)


def test_rician_noise_has_the_known_moments():
    assert add_rician(torch.zeros(400_000), 2.0, seeded()).mean() == pytest.approx(2 * math.sqrt(math.pi / 2), rel=0.01)
    assert add_rician(torch.full((400_000,), 3.0), 2.0, seeded()).square().mean() == pytest.approx(9 + 8, rel=0.01)


@pytest.mark.parametrize("sigma", [20, 50, 90])
@pytest.mark.parametrize("air_zeroed", [False, True])
def test_sigma_is_found_with_or_without_noisy_air(head, sigma, air_zeroed):
    clean = torch.from_numpy(head[0].voxels)
    noisy = add_rician(clean, sigma, seeded())
    assert estimate_sigma(noisy * (clean > 1) if air_zeroed else noisy) == pytest.approx(sigma, rel=0.15)


def test_sigma_of_a_single_slice_and_of_nothing():
    assert estimate_sigma(add_rician(torch.full((1, 200, 200), 100.0), 5, seeded())) == pytest.approx(5, rel=0.06)
    assert estimate_sigma(torch.zeros(9, 9, 9)) == estimate_sigma(torch.ones(2, 2, 2)) == 0
