"""The flaws of a routine study, given to training patches: thick slices, a rough mask and missing contrasts."""

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.tasks.segment.learning.variety.augmentation import smooth_noise
from mrigui.tasks.segment.settings import THICKEST_SLICES

_OUTLINE_REACH = 4
"""How many voxels a mask's outline may move."""
_LEAST_COVER = 0.02
_LEFTOVER_TEXTURE = 0.4


def thickened(images: Tensor, share: float) -> Tensor:
    """Average a share of the channels into thick slices, and interpolate them back. Masked voxels stay zero.

    `images` is (batch, channel, x, y, z). Each channel has its own axis and thickness, as each series of a study has.
    """
    channels = list(images.flatten(0, 1))
    for number, channel in enumerate(channels):
        if torch.rand(()) >= share:
            continue
        axis = int(torch.randint(3, ()))
        thickness = int(torch.randint(2, THICKEST_SLICES + 1, ()))
        rows = channel.movedim(axis, -1)
        slices = functional.adaptive_avg_pool1d(rows, max(1, rows.shape[-1] // thickness))
        restored = functional.interpolate(slices, rows.shape[-1], mode="linear")
        channels[number] = restored.movedim(-1, axis) * (channel != 0)
    return torch.stack(channels).view(images.shape)


def roughly_masked(images: Tensor, is_labelled: Tensor, share: float) -> Tensor:
    """Move the outline of the masked tissue in a share of the patches, as another masking tool would.

    `images` is (batch, channel, x, y, z), and `is_labelled` is (batch, 1, x, y, z). Labelled voxels are never cut away.
    What the new mask takes in stands for leftover skull and fat, and has any brightness.
    """
    patches = list(images.split(1))
    for number, patch in enumerate(patches):
        if torch.rand(()) >= share:
            continue
        shape = tuple(patch.shape[2:])
        was_inside = (patch != 0).any(1, keepdim=True)
        cover = box_blurred(was_inside.float(), _OUTLINE_REACH)
        threshold = 0.2 + 0.7 * torch.rand((), device=patch.device) + 0.3 * smooth_noise(patch, 1, shape)
        is_inside = (cover > threshold.clamp(_LEAST_COVER, 1 - _LEAST_COVER)) | is_labelled[number]
        leftovers = 2 * smooth_noise(patch, patch.shape[1], shape) + _LEFTOVER_TEXTURE * torch.randn_like(patch)
        patches[number] = patch.where(was_inside, leftovers) * is_inside
    return torch.cat(patches)


def kept_contrasts(images: Tensor, share: float) -> Tensor:
    """Draw which channels each patch keeps, as (batch, channel). A share of the patches keep some, and the rest all."""
    batch, channels = images.shape[:2]
    ranks = torch.rand(batch, channels, device=images.device).argsort(1)
    counts = torch.randint(1, channels, (batch, 1), device=images.device)
    is_complete = torch.rand(batch, 1, device=images.device) >= share
    return (ranks < counts) | is_complete


def box_blurred(values: Tensor, reach: int) -> Tensor:
    """The mean over a cube that reaches so many voxels each way, for values of shape (batch, channel, x, y, z)."""
    side = 2 * reach + 1
    values = functional.pad(values, [reach] * 6, mode="replicate")
    for axis in (2, 3, 4):
        values = values.unfold(axis, side, 1).mean(-1)
    return values
