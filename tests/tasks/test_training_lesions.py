import pytest
import torch

from mrigui.tasks.lesions import lesion_loss, random_lesions


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("slices", [1, 9])
def test_lesions_are_bright_and_dark_and_lie_in_the_tissue_of_the_share_asked_for(slices):
    patches = torch.full((200, slices, 40, 80), 0.3)
    patches[..., :4] = 0
    lesions = random_lesions(patches, 0.5)
    assert lesions.flatten(1).any(1).float().mean().item() == pytest.approx(0.5, abs=0.1)
    assert not lesions[..., :4].any()
    assert lesions.max() > 0.3
    assert (patches + lesions)[..., 4:].min() == 0


def test_a_flat_lesion_lies_in_one_slice():
    patches = torch.ones(50, 9, 16, 16)
    assert random_lesions(patches, 1, flat_share=1).flatten(2).any(2).sum(1).max() == 1
    assert random_lesions(patches, 1).flatten(2).any(2).sum(1).max() > 3


def test_the_loss_is_the_squared_error_of_fading_and_ignores_misses_elsewhere():
    lesions = random_lesions(torch.ones(8, 4, 32, 32), 0.8)
    miss = -0.3 * lesions
    lost = lesion_loss(miss + (lesions == 0), lesions)
    assert lost.error.item() == pytest.approx(miss.square().mean().item(), rel=1e-3)
    assert lost.contrast_kept.item() == pytest.approx(0.7, abs=0.01)
