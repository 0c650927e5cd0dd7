"""Random changes to training patches, made on the device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.hardware.devices import constant
from mrigui.tasks.segment.settings import SegmentTraining

_WARPED_SHARE = 0.6
_DEFORMATION_POINTS = 4
"""A warp is drawn at this many points along each side of a patch, and interpolated between them."""
_THICK_RATIO = 2
"""An axis is thick if its voxels are over this many times as long as those of the finest axis."""

# The largest of each change in intensity, at a strength of 1. The images have a standard deviation of 1.
_CONTRAST = 0.25
_BRIGHTNESS = 0.15
_BEND = 0.12
_SHADING = 0.2
_NOISE = 0.15


def _uniform(batch: Tensor, *shape: int) -> Tensor:
    """Draw numbers from -1 to 1: an array of `shape` for each sample of the batch, on its device."""
    return 2 * torch.rand(len(batch), *shape, device=batch.device) - 1


def _rotations(vectors: Tensor) -> Tensor:
    """Turn rotation vectors of shape (batch, 3) into matrices of shape (batch, 3, 3), by Rodrigues' formula.

        R = I + sin(a) / a * K + (1 - cos(a)) / a^2 * K^2

    Here a is a vector's length and K its cross-product matrix. Written with sinc, it also holds where a is zero.
    """
    cross = torch.linalg.cross(vectors[:, None], torch.eye(3, device=vectors.device)[None])
    half_turns: Tensor = vectors.norm(dim=1)[:, None, None] / math.pi
    first_order: Tensor = torch.sinc(half_turns) * cross
    second_order = torch.sinc(half_turns / 2).square() / 2 * torch.bmm(cross, cross)
    return torch.eye(3, device=vectors.device) + (first_order + second_order)


def _turning_axes(spacing: Tensor) -> Tensor:
    """Which axes each sample may be turned about: all of them, or only its one thick axis.

    Turning out of the plane of thick slices would only blur.
    """
    thick = spacing > _THICK_RATIO * spacing.amin(1, keepdim=True)
    thick_elsewhere = thick.sum(1, keepdim=True) - thick.long()
    return thick_elsewhere == 0


def warped(stack: Tensor, patch: tuple[int, ...], spacing: Tensor, settings: SegmentTraining) -> Tensor:
    """Cut the middle `patch` out of each sample, turned and scaled in millimetres, by linear interpolation.

    `stack` is (batch, channel, x, y, z), and `spacing` is (batch, 3) in mm. The result is (batch, channel, *patch).
    """
    is_warped = (torch.rand(len(stack), 1, device=stack.device) < _WARPED_SHARE).float()
    largest_angles = is_warped * _turning_axes(spacing) * math.radians(settings.rotation)
    turn = _rotations(largest_angles * _uniform(stack, 3))
    zoom_of_all_axes = _uniform(stack, 1)
    zoom_of_each_axis = _uniform(stack, 3)
    scale = 1 + is_warped * settings.zoom * (2 * zoom_of_all_axes + zoom_of_each_axis) / 3
    in_voxels = turn * (scale * spacing)[:, None] / spacing[:, :, None]
    # In torch's grids, coordinates run from -1 to 1 over each array, and go from the last axis to the first.
    shares = constant([[side / whole for side in patch] for whole in stack.shape[2:]], stack)
    matrix = functional.pad((in_voxels * shares).flip(1, 2), (0, 1))
    grid = functional.affine_grid(matrix, [len(stack), 1, *patch], align_corners=False)
    if settings.deformation:
        half_sides = spacing * constant(list(stack.shape[2:]), stack) / 2
        typical_shift = is_warped * settings.deformation / half_sides
        grid = grid + smooth_noise(stack, 3, patch).movedim(1, -1) * typical_shift.flip(1)[:, None, None, None]
    return functional.grid_sample(stack, grid, padding_mode="border", align_corners=False)


def smooth_noise(batch: Tensor, channels: int, shape: tuple[int, ...]) -> Tensor:
    """Draw smooth fields of about unit size, of shape (batch, channels, *shape)."""
    points = torch.randn(len(batch), channels, *[_DEFORMATION_POINTS] * 3, device=batch.device)
    return functional.interpolate(points, shape, mode="trilinear", align_corners=True)


def restained(images: Tensor, targets: Tensor, strength: float) -> Tensor:
    """Make each structure stand out more or less, in each channel by itself.

    `images` is (batch, channel, x, y, z) and is near zero in ordinary tissue. `targets` is (batch, output, x, y, z).
    """
    gains = strength * _uniform(images, images.shape[1], targets.shape[1])
    return images * torch.einsum("bco,boxyz->bcxyz", gains, targets).exp()


def recoloured(images: Tensor, strength: float) -> Tensor:
    """Change each channel's contrast and brightness, bend its grey scale, and add smooth shading and noise.

    `images` is (batch, channel, x, y, z). Masked voxels stay zero.
    """
    channels = images.shape[1]

    def amounts() -> Tensor:
        return _uniform(images, channels, 1, 1, 1)

    corners = _uniform(images, channels, 2, 2, 2)
    shading = functional.interpolate(corners, images.shape[2:], mode="trilinear")
    change = (
        _CONTRAST * amounts() * images
        + _BRIGHTNESS * amounts()
        + _BEND * amounts() * (images.clamp(-2, 2).square() - 1)
        + _SHADING * amounts() * shading
        + _NOISE * amounts().clamp(min=0) * torch.randn_like(images)
    )
    return images + strength * change * (images != 0)
