"""Planning patch, depth and batch from the data, the device and the time budget."""

import math
import re
from dataclasses import dataclass

import numpy as np

from mrigui.engine.models import Blueprint, Model
from mrigui.engine.settings import DEFAULT_MINUTES
from mrigui.scans.voxels import Array
from mrigui.tasks.segment.blueprint import UNet, blueprint_of
from mrigui.tasks.segment.data import SegmentData
from mrigui.tasks.segment.settings import SegmentTraining

_BLOCKS = (1, 2, 2, 4, 2, 2)
_WIDEST = 256
_LEAST_STEPS = 1000
_SMALLEST_SIDE = 8
_LEAST_PATCH_VOXELS = 32**3
_LARGEST_BATCH = 8
# Of one voxel in a training step, at a width of 16. Time goes with the square of the width, and memory with the width.
_FLOP_PER_VOXEL, _BYTES_PER_VOXEL = 400e3, 1500


@dataclass(frozen=True)
class Hardware:
    """Nominal figures, not measured ones, so that one command always gives one plan."""

    flop_per_second: float
    memory_bytes: int
    width: int
    depth: int
    patch_side: int

    @classmethod
    def of(cls, kind: str, memory_bytes: int) -> "Hardware":
        if kind == "cuda":
            return cls(20e12, memory_bytes, 32, 5, 128)
        return cls(1e12 if kind == "mps" else 0.22e12, memory_bytes, 16, 4, 96)


def plan(data: SegmentData, settings: SegmentTraining, start: Model | None, hardware: Hardware) -> Blueprint:
    inputs, width = data.inputs, settings.width or hardware.width
    shape = np.median([case.labels.shape for case in data.training], axis=0)
    spacing = np.median([case.spacing for case in data.training], axis=0)
    seconds = 60 * (settings.minutes or (math.inf if settings.steps or settings.epochs else DEFAULT_MINUTES))
    voxels_per_step = min(
        hardware.flop_per_second * seconds / _LEAST_STEPS / (_FLOP_PER_VOXEL * (width / 16) ** 2),
        hardware.memory_bytes / 2 / (_BYTES_PER_VOXEL * width / 16 + 40 * inputs.outputs),
    )
    largest = max(_LEAST_PATCH_VOXELS, min(voxels_per_step / (settings.batch_size or 2), hardware.patch_side**3))
    patch = np.array(settings.patch) if settings.patch else _fitted(shape, spacing, largest)
    if start and inputs.window:
        multiple = np.gcd(inputs.window.size, 32)  # whatever divides the window also suits its network
    elif start:
        multiple = np.prod([(1, 1, 1), *UNet.model_validate(start.metadata.blueprint.network).strides], axis=0)
    else:
        strides = _strides(patch, spacing, settings.depth or hardware.depth, settings.depth is not None)
        multiple = np.prod([(1, 1, 1), *strides], axis=0)
    patch = np.maximum(1, np.round(patch / multiple + 0.01)).astype(int) * multiple
    # Small scans leave room for a larger batch, but on a CPU more steps are worth more.
    batch = int(np.clip(voxels_per_step / patch.prod() / 4, 2, _LARGEST_BATCH)) if hardware.width > 16 else 2
    changes: dict[str, object] = {"patch": tuple(patch.tolist()), "mirror_axes": _mirror_axes(data, settings)}
    inputs = inputs.model_copy(update=changes | {"extent": tuple((shape * spacing).round(1).tolist())})
    if start:
        stored = {"inputs": inputs.model_dump(mode="json"), "training": {"batch_size": settings.batch_size or batch}}
        return start.metadata.blueprint.model_copy(update=stored)
    levels = range(len(strides) + 1)
    widths, blocks = [min(width * 2**level, _WIDEST) for level in levels], _BLOCKS[: len(levels)]
    network = UNet.model_validate({"widths": widths, "blocks": blocks, "strides": strides})
    return blueprint_of(network, inputs, settings.batch_size or batch)


def _fitted(shape: Array, spacing: Array, largest: float) -> Array:
    """The whole of a typical scan or, if that is too large, a part that is as near a cube in millimetres as can be."""
    patch = shape.astype(float)
    while patch.prod() > largest:
        patch[np.argmax(patch * spacing * (patch > 1))] *= 0.98
    return patch


def _strides(patch: Array, spacing: Array, depth: int, exactly: bool) -> list[tuple[int, ...]]:
    """Halve the axes that are long enough, and leave a thick one alone until the others have caught up."""
    strides = []
    for _ in range(depth - 1):
        long_enough = patch >= 2 * (2 if exactly else _SMALLEST_SIDE)
        halved = long_enough & (spacing < 2 * spacing[long_enough].min(initial=np.inf))
        if not exactly and long_enough.sum() < 2:
            break
        strides.append(tuple((1 + halved).tolist()))
        patch, spacing = patch / (1 + halved), spacing * (1 + halved)
    return strides


def _mirror_axes(data: SegmentData, settings: SegmentTraining) -> tuple[int, ...]:
    orientation = data.inputs.orientation
    if settings.flips == "all":
        return 0, 1, 2
    if settings.flips == "none" or orientation is None:
        return ()
    across = next(axis for axis, letter in enumerate(orientation) if letter in "RL")
    return () if settings.flips == "auto" and _has_sides(data, across) else (across,)


def _has_sides(data: SegmentData, across: int) -> bool:
    """Whether flipping would swap the meaning of labels: by their names, or since two always lie side by side."""
    if any(re.search(r"left|right|(^|[^a-z])[lr]h?($|[^a-z])", name.lower()) for name in data.inputs.labels.values()):
        return True
    offsets: dict[int, list[float]] = {}
    for case in data.training:
        middle = np.mean([centres[:, across].mean() for centres in case.centres.values()] or [0])
        for value, centres in case.centres.items():
            offsets.setdefault(value, []).append((centres[:, across].mean() - middle) / (centres[:, across].std() + 1))
    return not data.inputs.regions and any(min(found) > 1 or max(found) < -1 for found in offsets.values())
