"""Random changes to training patches, made on the device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.hardware.devices import constant
from mrigui.tasks.segment.settings import SegmentTraining

_WARPED_SHARE = 0.6


def _uniform(like: Tensor, *shape: int) -> Tensor:
    """From -1 to 1."""
    return 2 * torch.rand(len(like), *shape, device=like.device) - 1


def _rotations(angles: Tensor) -> Tensor:
    """Rodrigues' formula, for rotation vectors of shape (batch, 3)."""
    cross = torch.linalg.cross(angles[:, None], torch.eye(3, device=angles.device)[None])
    size: Tensor = angles.norm(dim=1)[:, None, None] / math.pi
    turn: Tensor = torch.sinc(size) * cross + torch.sinc(size / 2).square() / 2 * torch.bmm(cross, cross)
    return torch.eye(3, device=angles.device) + turn


def warped(stack: Tensor, patch: tuple[int, ...], spacing: Tensor, settings: SegmentTraining) -> Tensor:
    """The middle `patch` of each sample, turned and scaled in millimetres, by linear interpolation."""
    chosen = (torch.rand(len(stack), 1, device=stack.device) < _WARPED_SHARE).float()
    # Turning out of the plane of thick slices would only blur.
    thick = spacing > 2 * spacing.amin(1, keepdim=True)
    allowed = thick.sum(1, keepdim=True) == thick.long()
    turn = _rotations(chosen * allowed * math.radians(settings.rotation) * _uniform(stack, 3))
    scale = 1 + chosen * settings.zoom * (2 * _uniform(stack, 1) + _uniform(stack, 3)) / 3
    in_voxels = turn * (scale * spacing)[:, None] / spacing[:, :, None]
    shares = constant([[side / whole for side in patch] for whole in stack.shape[2:]], stack)
    # torch orders a grid's coordinates from the last axis to the first.
    matrix = functional.pad((in_voxels * shares).flip(1, 2), (0, 1))
    grid = functional.affine_grid(matrix, [len(stack), 1, *patch], align_corners=False)
    return functional.grid_sample(stack, grid, padding_mode="border", align_corners=False)


def recoloured(images: Tensor, strength: float) -> Tensor:
    """Contrast, brightness, a bend in the grey scale, smooth shading and noise. Masked voxels stay zero."""
    each = (images.shape[1], 1, 1, 1)
    shading = functional.interpolate(_uniform(images, images.shape[1], 2, 2, 2), images.shape[2:], mode="trilinear")
    change = (
        0.25 * _uniform(images, *each) * images
        + 0.15 * _uniform(images, *each)
        + 0.12 * _uniform(images, *each) * (images.clamp(-2, 2).square() - 1)
        + 0.2 * _uniform(images, *each) * shading
        + 0.15 * _uniform(images, *each).clamp(min=0) * torch.randn_like(images)
    )
    return images + strength * change * (images != 0)
