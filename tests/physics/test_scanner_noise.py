import pytest
import torch

from mrigui.physics.scanner_noise import correlated, imaged, measure, random_scanner, uneven


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def correlation_of(noise):
    """The measured correlation of (batch, slices, rows, columns), as (batch, axis, lag)."""
    variance = noise.square().mean((1, 2, 3))
    products = [
        (noise.narrow(axis, lag, size - lag) * noise.narrow(axis, 0, size - lag)).mean((1, 2, 3)) / variance
        for axis, size in enumerate(noise.shape[1:], 1)
        for lag in (1, 2, 3)
    ]
    return torch.stack(products, 1).view(-1, 3, 3)


def test_simulated_noise_has_the_level_and_the_correlation_that_are_stated():
    signal = torch.ones(24, 20, 64, 64)
    measured = measure(signal, uneven(torch.full((24, 1, 1, 1), 0.02), signal), random_scanner(signal))
    noise = (measured.noisy - measured.clean) / measured.level
    assert measured.correlation.max() > 0.6
    torch.testing.assert_close(noise.std((1, 2, 3)), torch.ones(24), atol=0.06, rtol=0)
    torch.testing.assert_close(correlation_of(noise), measured.correlation, atol=0.06, rtol=0)


def test_a_change_is_imaged_as_it_shows_in_the_clean_patches():
    signal = torch.ones(8, 10, 20, 20)
    change = 0.1 * torch.randn_like(signal)
    scanner = random_scanner(signal)
    before, after = (measure(each, torch.ones(8, 1, 1, 1), scanner).clean for each in (signal, signal + change))
    torch.testing.assert_close(imaged(change, scanner), after - before, atol=1e-4, rtol=0)


def test_white_noise_gets_the_correlation_asked_for():
    wanted = torch.tensor([[[0, 0, 0], [0.5, 0, 0], [0.36, -0.2, 0.05]]])
    noise = correlated(torch.randn(1, 16, 64, 64), wanted)
    assert noise.std().item() == pytest.approx(1, abs=0.02)
    torch.testing.assert_close(correlation_of(noise), wanted, atol=0.03, rtol=0)
