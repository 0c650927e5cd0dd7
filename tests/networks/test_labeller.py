import torch
from torch.nn import functional

from mrigui.networks.labeller import NEIGHBOURS, Labeller
from mrigui.networks.sampling import channels_at, values_at


def test_channels_are_interpolated_as_torch_does_with_the_same_gradients():
    torch.manual_seed(0)
    volumes = torch.randn(2, 3, 4, 5, 6, requires_grad=True)
    points = (2.4 * torch.rand(2, 50, 3) - 1.2).requires_grad_()
    grid = points.flip(-1)[:, None, None]
    expected = functional.grid_sample(volumes, grid, padding_mode="border", align_corners=False)[:, :, 0, 0].mT
    found = channels_at(volumes, points)
    torch.testing.assert_close(found, expected)
    weights = torch.randn_like(found)
    gradients = [torch.autograd.grad((weights * values).sum(), (volumes, points)) for values in (found, expected)]
    torch.testing.assert_close(*gradients)


def test_a_voxels_centre_gives_its_value():
    volume = torch.arange(24.0).view(2, 3, 4)
    centre = (2 * torch.tensor([1.0, 0, 2]) + 1) / torch.tensor(volume.shape) - 1
    assert values_at(volume, centre[None]).item() == volume[1, 0, 2]


def test_a_head_gets_the_logits_of_a_patch_of_it():
    """Training sees patches and labelling whole heads, so nothing may depend on the size of the image."""
    torch.manual_seed(0)
    network = Labeller(guides=2, outputs=3, width=2)
    images = torch.randn(1, 256, 8, 8)
    guides = torch.randn(1, 2, 128, 4, 4)
    neighbours = torch.randn(1, 1, len(NEIGHBOURS))
    whole = network.at_points(network(images, guides), torch.zeros(1, 1, 3), neighbours)
    patch = network.at_points(network(images[:, 32:224], guides[:, :, 16:112]), torch.zeros(1, 1, 3), neighbours)
    torch.testing.assert_close(patch, whole)
