import pytest
import torch

from mrigui.networks.denoiser import Denoiser, ScannerDenoiser


@pytest.mark.parametrize(("widths", "blocks"), [((4,), (2,)), ((4, 4), (1, 2)), ((4, 4, 4), (1, 1, 2))])
def test_the_radius_is_exactly_how_far_an_output_sees(widths, blocks):
    torch.manual_seed(0)
    network, reach = Denoiser(3, widths, blocks), 0
    for centre in range(60, 60 + network.stride):
        stack = torch.rand(1, 3, 8, 128, requires_grad=True)
        network(stack, torch.full((1, 1, 1, 1), 0.05))[0, 0, 4, centre].backward()
        reach = max(reach, int((stack.grad.abs().sum((0, 1, 2)).nonzero() - centre).abs().max()))
    assert reach == network.radius


def test_the_scanner_denoiser_sees_as_far_as_its_radius_and_heeds_the_correlation():
    torch.manual_seed(0)
    network, reach = ScannerDenoiser(4, 2, 9, (4, 4, 4), (1, 1, 1)), 0
    correlation = torch.zeros(1, 3, 3, requires_grad=True)
    for centre in range(60, 60 + network.stride):
        stack = torch.rand(1, 4, 8, 128, requires_grad=True)
        network(stack, torch.full((1, 1, 8, 128), 0.05), correlation)[0, 1, 4, centre].backward()
        reach = max(reach, int((stack.grad.abs().sum((0, 1, 2)).nonzero() - centre).abs().max()))
    assert reach == network.radius
    assert correlation.grad.all()


def test_no_noise_means_no_change_at_any_size():
    stack = torch.rand(2, 5, 7, 1)
    assert torch.equal(Denoiser(5, (4, 4), (1, 1))(stack, torch.zeros(2, 1, 1, 1)), stack[:, 2:3])


@pytest.mark.parametrize("shape", [(1, 1), (7, 12), (33, 20)])
def test_inference_gives_what_training_computes(shape):
    torch.manual_seed(0)
    network, stack, sigma = Denoiser(3, (5, 6), (1, 1)), torch.rand(2, 3, *shape), torch.ones(2, 1, 1, 1)
    with torch.inference_mode():
        quick = network(stack, sigma)
    torch.testing.assert_close(quick, network(stack, sigma).detach(), atol=1e-6, rtol=0)
