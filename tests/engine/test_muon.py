import torch

from mrigui.engine.training.muon import Muon, orthogonalised


def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(1, 20, 8), full_matrices=False)
    values = left.mT @ orthogonalised(left * torch.logspace(0, -1.5, 8) @ right) @ right.mT
    torch.testing.assert_close(values[0], values[0].diag().diag(), atol=1e-3, rtol=0)
    assert (values[0].diag() - 1).abs().max() < 0.35


def test_it_fits_a_convolution_and_its_bias():
    torch.manual_seed(0)
    student, teacher, images = torch.nn.Conv2d(2, 8, 3), torch.nn.Conv2d(2, 8, 3), torch.randn(4, 2, 12, 12)
    optimiser = Muon(student.parameters(), 0.9, 0.0)
    for step in range(200):
        optimiser.param_groups[0]["lr"] = 0.05 * (1 - step / 200)
        optimiser.zero_grad()
        (student(images) - teacher(images).detach()).square().mean().backward()
        optimiser.step()
    torch.testing.assert_close(student.state_dict(), teacher.state_dict(), atol=0.01, rtol=0)
