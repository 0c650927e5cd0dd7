"""Planning patch, depth and batch from the data, the device and the time budget."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrigui.engine.models import Blueprint, Model
from mrigui.engine.settings import DEFAULT_MINUTES
from mrigui.errors import UserError
from mrigui.scans.voxels import Array
from mrigui.tasks.own_networks import OwnNetwork
from mrigui.tasks.segment.blueprint import Inputs, UNet, Window, blueprint_of, members_of, network_of
from mrigui.tasks.segment.learning.data import SPLIT_BY_LABEL, Prepared, SegmentData
from mrigui.tasks.segment.record.experience import Experience
from mrigui.tasks.segment.record.scope import Scope
from mrigui.tasks.segment.settings import THICKEST_SLICES, SegmentTraining

_BLOCKS = (1, 2, 2, 4, 2, 2)
"""Residual blocks on the way down, at each level."""
_WIDEST = 256
_LEAST_STEPS = 1000
_SMALLEST_SIDE = 8
"""No axis is halved to fewer voxels than this, unless the user sets the depth."""
_SMALLEST_FORCED_SIDE = 2
_LEAST_PATCH_VOXELS = 32**3
_LIGHT_BLOCKS = (0, 1, 2)
_LEAST_LIGHT_PATCH_VOXELS = 24**3
_PASSES_BEFORE_FLIPS = 4
_USUAL_BATCH = 2
_LARGEST_BATCH = 8
_DEEPEST_MONAI_STRIDE = 32
_USUAL_STRIDE = 16
"""The sides of a planned patch for the user's own network are multiples of this, which suits four halvings."""

# What one voxel costs in a training step, at the reference width. Time goes with the square of the width, and memory
# with the width.
_REFERENCE_WIDTH = 16
_FLOP_PER_VOXEL = 400e3
_BYTES_PER_VOXEL = 1500
_BYTES_PER_OUTPUT = 40

_NAMES_A_SIDE = re.compile(r"left|right|(^|[^a-z])[lr]h?($|[^a-z])")


@dataclass(frozen=True)
class Hardware:
    """What a kind of device can do, and the network and patch that suit it.

    The figures are nominal, not measured, so that one command always gives one plan.
    """

    flop_per_second: float
    memory_bytes: int
    width: int
    depth: int
    patch_side: int

    @classmethod
    def of(cls, kind: str, memory_bytes: int) -> "Hardware":
        """The figures for a device of the kind `cuda`, `mps` or `cpu`."""
        if kind == "cuda":
            return cls(20e12, memory_bytes, width=32, depth=5, patch_side=128)
        flop_per_second = 1e12 if kind == "mps" else 0.22e12
        return cls(flop_per_second, memory_bytes, width=16, depth=4, patch_side=96)


def plan(data: SegmentData, settings: SegmentTraining, start: Model | None, hardware: Hardware) -> Blueprint:
    """Plan a run's network, patch and batch. Settings override the plan, and fine-tuning keeps `start`'s network."""
    width = settings.width or hardware.width
    cases = _cases_to_plan_by(data, settings)
    shape = np.median([case.labels.shape for case in cases], axis=0)
    spacing = np.median([case.spacing for case in cases], axis=0)
    voxels_per_step = _voxels_per_step(settings, hardware, width, data.inputs.outputs)
    is_light = not start and _needs_light_network(settings, voxels_per_step)

    if settings.patch:
        patch = np.array(settings.patch)
    else:
        affordable = min(voxels_per_step / (settings.batch_size or _USUAL_BATCH), hardware.patch_side**3)
        least = _LEAST_LIGHT_PATCH_VOXELS if is_light else _LEAST_PATCH_VOXELS
        patch = _fitted(shape, spacing, max(least, affordable))
    if start:
        _refuse_ensemble(start)
        network = network_of(start.metadata.blueprint)
    elif is_light:
        network = _unet(patch, spacing, width // 2, settings.model_copy(update={"blocks": _LIGHT_BLOCKS}), hardware)
    else:
        network = settings.own_network() or _unet(patch, spacing, width, settings, hardware)
    if isinstance(network, UNet):
        patch = _rounded(patch, _total_stride(network.strides))
    elif start:
        patch = _rounded(patch, _safe_multiple(data.inputs))
    elif not settings.patch:
        patch = _rounded(patch, np.full(3, _USUAL_STRIDE))

    batch_size = settings.batch_size or _batch_size(voxels_per_step, patch, hardware)
    skips_flips = is_light and settings.flips == "auto" and not _goes_through_often(cases, batch_size * patch.prod())
    planned: dict[str, object] = {
        "patch": tuple(patch.tolist()),
        "mirror_axes": () if skips_flips else _mirror_axes(data.inputs, cases, settings),
        "extent": tuple((shape * spacing).round(1).tolist()),
    }
    if isinstance(network, OwnNetwork):
        # Its reach is not known, so it gets windows like those that it learns on.
        planned["window"] = Window(size=tuple(patch.tolist()), overlap=0.5, gaussian=True)
    inputs = data.inputs.model_copy(update=planned)
    blueprint = blueprint_of(network, inputs, batch_size)
    scope = scope_after(Scope.of(start) if start else Scope(), data, inputs, settings)
    return blueprint.model_copy(update={"training": blueprint.training | {SPLIT_BY_LABEL: True} | scope.stored()})


def _cases_to_plan_by(data: SegmentData, settings: SegmentTraining) -> list[Prepared]:
    """The training cases. Folds go by all cases, since they must share one plan to make an ensemble."""
    if settings.folds:
        return sorted([*data.training, *data.validation], key=lambda case: case.name)
    return data.training


def _refuse_ensemble(start: Model) -> None:
    if members_of(start.metadata.blueprint) > 1:
        raise UserError(f"{start.name} is an ensemble, which cannot be trained further: start from one of its folds.")


def scope_after(before: Scope, data: SegmentData, inputs: Inputs, settings: SegmentTraining) -> Scope:
    """A model's scope once it is trained on this data. What the settings leave unset stays as it was `before`."""
    experience = Experience.of([case.traits for case in data.training], inputs)
    earlier = [each for each in before.experiences if each != experience]
    finest = min(float(case.spacing.min()) for case in data.training)
    return Scope(
        site=settings.site or before.site,
        finds_lesions=before.finds_lesions or settings.pasting > 0,
        smallest_part=before.smallest_part if settings.smallest_part is None else settings.smallest_part,
        thickest_slices=THICKEST_SLICES * finest if settings.thick_slices else before.thickest_slices,
        experiences=(*earlier, experience),
    )


def _voxels_per_step(settings: SegmentTraining, hardware: Hardware, width: int, outputs: int) -> float:
    """The most voxels in a step that leave time for enough steps, and fit in half the memory."""
    is_counted = settings.steps or settings.epochs
    minutes = settings.minutes or (math.inf if is_counted else DEFAULT_MINUTES)
    seconds = 60 * minutes
    flop_per_voxel = _FLOP_PER_VOXEL * (width / _REFERENCE_WIDTH) ** 2
    bytes_per_voxel = _BYTES_PER_VOXEL * width / _REFERENCE_WIDTH + _BYTES_PER_OUTPUT * outputs
    by_time = hardware.flop_per_second * seconds / _LEAST_STEPS / flop_per_voxel
    by_memory = hardware.memory_bytes / 2 / bytes_per_voxel
    return min(by_time, by_memory)


def _needs_light_network(settings: SegmentTraining, voxels_per_step: float) -> bool:
    """Whether the network is left to the plan, and the usual one would get too few steps even on the least patch."""
    is_chosen = settings.network or settings.width or settings.depth or settings.blocks
    return not is_chosen and voxels_per_step < _USUAL_BATCH * _LEAST_PATCH_VOXELS


def _goes_through_often(cases: list[Prepared], voxels_in_batch: int) -> bool:
    """Whether a short run sees its cases often enough to learn them by heart. Until then, flips only slow it down."""
    voxels_seen = _LEAST_STEPS * voxels_in_batch
    return voxels_seen > _PASSES_BEFORE_FLIPS * sum(case.labels.size for case in cases)


def _batch_size(voxels_per_step: float, patch: Array, hardware: Hardware) -> int:
    """Choose the batch size. Small scans leave room for a larger batch, but on a CPU more steps are worth more."""
    if hardware.width <= _REFERENCE_WIDTH:
        return _USUAL_BATCH
    return int(np.clip(voxels_per_step / patch.prod() / 4, _USUAL_BATCH, _LARGEST_BATCH))


def _fitted(shape: Array, spacing: Array, most_voxels: float) -> Array:
    """The whole of a typical scan or, if that is too large, a part that is as near a cube in millimetres as can be."""
    patch = shape.astype(float)
    while patch.prod() > most_voxels:
        longest = np.argmax(patch * spacing * (patch > 1))
        patch[longest] *= 0.98
    return patch


def _rounded(patch: Array, multiple: Array) -> Array:
    """Round each side to the nearest multiple, with halves going up, and never to zero."""
    count = np.maximum(1, np.round(patch / multiple + 0.01)).astype(int)
    return np.asarray(count * multiple)


def _total_stride(strides: Sequence[Sequence[int]]) -> Array:
    return np.asarray(np.prod([(1, 1, 1), *strides], axis=0))


def _safe_multiple(inputs: Inputs) -> Array:
    """What a patch's sides must be multiples of, for a network whose strides are not known.

    The network takes its own window, so whatever divides the window also suits it.
    """
    sides = inputs.window.size if inputs.window else inputs.patch
    return np.asarray(np.gcd(sides, _DEEPEST_MONAI_STRIDE))


def _unet(patch: Array, spacing: Array, width: int, settings: SegmentTraining, hardware: Hardware) -> UNet:
    depth = len(settings.blocks) if settings.blocks else settings.depth
    strides = _strides(patch, spacing, depth or hardware.depth, exactly=depth is not None)
    levels = len(strides) + 1
    widths = [min(width * 2**level, _WIDEST) for level in range(levels)]
    blocks = settings.blocks or _BLOCKS[:levels]
    return UNet.model_validate({"widths": widths, "blocks": blocks, "strides": strides})


def _strides(patch: Array, spacing: Array, depth: int, exactly: bool) -> list[tuple[int, ...]]:
    """Choose the strides between up to `depth` levels, or between `exactly` so many.

    Axes that are long enough are halved, but a thick one is left alone until the others have caught up.
    """
    smallest_side = _SMALLEST_FORCED_SIDE if exactly else _SMALLEST_SIDE
    strides = []
    for _ in range(depth - 1):
        long_enough = patch >= 2 * smallest_side
        if not exactly and long_enough.sum() < 2:
            break
        finest = spacing[long_enough].min(initial=np.inf)
        stride = np.where(long_enough & (spacing < 2 * finest), 2, 1)
        strides.append(tuple(stride.tolist()))
        patch = patch / stride
        spacing = spacing * stride
    return strides


def _mirror_axes(inputs: Inputs, cases: list[Prepared], settings: SegmentTraining) -> tuple[int, ...]:
    """The axes along which patches may be flipped."""
    orientation = inputs.orientation
    if settings.flips == "all":
        return 0, 1, 2
    if settings.flips == "none" or orientation is None:
        return ()
    left_right = next(axis for axis, letter in enumerate(orientation) if letter in "RL")
    if settings.flips == "auto" and _has_sides(inputs, cases, left_right):
        return ()
    return (left_right,)


def _has_sides(inputs: Inputs, cases: list[Prepared], left_right: int) -> bool:
    """Whether flipping would swap the meaning of labels: by their names, or since two always lie side by side."""
    if any(_NAMES_A_SIDE.search(name.lower()) for name in inputs.labels.values()):
        return True
    if inputs.regions:
        return False
    # How far each label lies from the middle of all labels in each case, in units of its own spread.
    offsets: dict[int, list[float]] = {}
    for case in cases:
        positions = {value: centres[:, left_right] for value, centres in case.centres.items()}
        middle = np.mean([along.mean() for along in positions.values()] or [0])
        for value, along in positions.items():
            offsets.setdefault(value, []).append((along.mean() - middle) / (along.std() + 1))
    return any(min(of_label) > 1 or max(of_label) < -1 for of_label in offsets.values())
