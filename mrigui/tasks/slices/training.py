"""Training either mode on patches of thin scans."""

import copy
from collections.abc import Iterator
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.hardware.devices import in_float32
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation, stacked, turned
from mrigui.engine.tiled import Tiler
from mrigui.networks.reslicers import Fuser, Interpolator
from mrigui.physics.profiles import box_profile, thickened
from mrigui.scans.datasets.lesions import add_lesions
from mrigui.scans.geometry.resampling import block_at
from mrigui.scans.voxels import Array
from mrigui.tasks.common import bent, spread_over
from mrigui.tasks.lesions import random_lesions
from mrigui.tasks.slices.data import Example, SlicesData
from mrigui.tasks.slices.geometry import Thinning
from mrigui.tasks.slices.losses import loss_terms
from mrigui.tasks.slices.mixing import conditions_of, mixing_of, thin_slices
from mrigui.tasks.slices.scoring import Tester, Trial, pair_profile
from mrigui.tasks.slices.settings import FACTORS, Plan, SlicesTraining
from mrigui.tasks.variation import mirrored, rotated, with_random_contrast

_BATCH_SIZE = 8
_BRIGHTNESS_LIMITS = (0.7, 1.3)
_GAP_SHARE = 0.25
"""So many samples have gaps between their thick slices, which then fill at least `_LEAST_FILLED` of their spacing."""
_LEAST_FILLED = 0.6
_SCAN_END_SHARE = 0.15
_LESION_SHARE = 0.3
_LESION_REACH = 5
"""Lesions go within so many thin slices of the patch's middle."""
_VALIDATION_SCANS = 6
_VALIDATION_BLOCK = np.array([48, 192, 192])
_PREVIEW_ROWS = 3


class SlicesRecipe(Recipe[Fuser | Interpolator]):
    """Trains on pairs of thin slices to fuse, or on stacks of thick slices to interpolate.

    `forward` is a fuse model that makes the thick slices for interpolation, in the place of box profiles.
    """

    cuda_batch_size = 64

    def __init__(self, data: SlicesData, settings: SlicesTraining, plan: Plan, forward: Fuser | None) -> None:
        self._data = data
        self._settings = settings
        self._plan = plan
        self._forward = forward
        self._validation = spread_over(data.validation, _VALIDATION_SCANS)
        self.scored_cases = len(self._validation)
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(example.thin.size for example in data.training) // (2 * settings.patch**2) + 1

    def batch(self, rng: np.random.Generator) -> Batch:
        examples = [
            self._data.training[index] for index in rng.integers(len(self._data.training), size=self.batch_size)
        ]
        if self._plan.mode == "fuse":
            return stacked([self._sample_to_fuse(example, rng) for example in examples])
        if self._forward:
            return stacked([self._sample_to_invert(self._forward, example, rng) for example in examples])
        thin = [self._cut(example, self._plan.slices * FACTORS[-1], rng) for example in examples]
        thickenings = stacked([self._random_thickening(example, rng) for example in examples])
        return {"thin": torch.from_numpy(np.stack(thin)).half(), **thickenings}

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        # Real thick slices, and a model of them, may be shifted in one direction, which turning would unteach.
        if self._forward or any(example.thick is not None for example in self._data.training):
            return super().batches(rng)
        if self._plan.mode == "fuse":
            return turned(self.batch(rng), "input", "target")
        return repeat(self.batch(rng))  # it is varied anew at each step, on the device

    def _sample_to_fuse(self, example: Example, rng: np.random.Generator) -> dict[str, Array]:
        """Draw two thin slices as the input, and their measured or simulated thick slice as the target."""
        if example.thick is None:
            profile = pair_profile(self._plan)
            thin = self._thin_patch(example, len(profile), rng)
            middle = len(thin) // 2
            return {"input": thin[middle - 1 : middle + 1], "target": np.tensordot(profile, thin, 1)[None]}
        side = self._settings.patch
        thin_slice, row, column = example.tissue[rng.integers(len(example.tissue))]
        start = np.array([thin_slice // 2, row - side // 2, column - side // 2])
        return {
            "input": block_at(example.thin, start * (2, 1, 1), np.array([2, side, side])),
            "target": block_at(example.thick, start, np.array([1, side, side])) / self._plan.gain,
        }

    def _sample_to_invert(self, forward: Fuser, example: Example, rng: np.random.Generator) -> dict[str, Array]:
        """Draw thick slices that a fuse model makes as the input, and the middle one's thin slices as the target."""
        slices = self._plan.slices
        thinning = Thinning(2, 2 * _thin_aspect(example))
        pairs = self._thin_patch(example, 2 * slices, rng).astype(np.float32)
        pairs = pairs.reshape(slices, 2, *pairs.shape[1:])
        with torch.no_grad():
            thick = forward(torch.from_numpy(pairs))[:, 0].numpy()
        return {
            "input": thick[_random_neighbours(slices, rng)],
            "target": _padded(pairs[slices // 2]),
            "conditions": conditions_of(thinning),
            "mixing": _padded(mixing_of(thinning, self._plan)),
        }

    def _random_thickening(self, example: Example, rng: np.random.Generator) -> dict[str, Array]:
        """Draw how a patch's thin slices make a stack of thick ones, and how the way back is described.

        `slicing` is the matrix from the patch's slices to the stack's, followed by the middle one's own thin slices.
        """
        slices = self._plan.slices
        factor = int(rng.choice(FACTORS))
        filled = rng.uniform(_LEAST_FILLED, 1) if rng.random() < _GAP_SHARE else 1.0
        thinning = Thinning(factor, factor * _thin_aspect(example), filled)
        drawn = slices * FACTORS[-1]
        in_use = np.eye(slices * factor, drawn, (drawn - slices * factor) // 2, np.float32)
        stack = thickened(in_use, factor, box_profile(factor, filled))[_random_neighbours(slices, rng)]
        first_target = slices // 2 * factor
        return {
            "slicing": np.concatenate([stack, _padded(in_use[first_target : first_target + factor])]),
            "conditions": conditions_of(thinning),
            "mixing": _padded(mixing_of(thinning, self._plan)),
        }

    def _cut(self, example: Example, count: int, rng: np.random.Generator) -> Array:
        """Cut `count` thin slices out around a voxel of tissue, across a random axis where the scan allows."""
        drawn_axis = rng.integers(3)
        first_axis = drawn_axis if example.any_axis else 0
        axes = (np.arange(3) + first_axis) % 3
        size = np.array([count, self._settings.patch, self._settings.patch])
        centre = example.tissue[rng.integers(len(example.tissue))][axes]
        return block_at(example.thin.transpose(axes), centre - size // 2, size)

    def _thin_patch(self, example: Example, count: int, rng: np.random.Generator) -> Array:
        """Cut `count` thin slices out, and give them a random contrast, orientation and lesions."""
        patch = self._cut(example, count, rng)
        brightness = rng.uniform(*_BRIGHTNESS_LIMITS)
        patch = brightness * bent(patch, rng)
        mirrored_axes = np.flatnonzero(rng.random(3) < 0.5)
        patch = np.flip(patch, tuple(mirrored_axes))
        if rng.random() < 0.5:
            patch = patch.swapaxes(1, 2)
        patch = np.ascontiguousarray(patch)
        if rng.random() < _LESION_SHARE:
            middle = count // 2
            add_lesions(patch[max(0, middle - _LESION_REACH) : middle + _LESION_REACH], rng)
        return np.asarray(patch)

    def losses(self, network: Fuser | Interpolator, batch: Batch, step: int) -> Losses:
        """Compute `loss_terms`, relative to the mean of the pair or to the mixing of the stack without its waves."""
        stack, target = _simulated(batch) if "thin" in batch else (batch["input"], batch["target"])
        if isinstance(network, Fuser):
            output = network(stack)
            plain = stack.mean(1, keepdim=True)
        else:
            plain = torch.einsum("bts,bsyx->btyx", batch["mixing"][..., : network.slices], stack)
            output = thin_slices(network, stack, batch["conditions"], batch["mixing"])
        return Losses(self._terms(output, plain, target))

    def _terms(self, output: Tensor, plain: Tensor, target: Tensor) -> dict[str, Tensor]:
        return loss_terms(self._settings.loss, self._settings.ssim_weight, output, plain, target)

    def validate(self, network: Fuser | Interpolator, tiler: Tiler) -> Validation:
        forward = copy.deepcopy(self._forward)  # it goes to the device, while batches are still drawn on the CPU
        tester = Tester(network, self._plan, tiler, forward)
        scores = []
        pictures = []
        for example in self._validation:
            trial = _validation_trial(tester, example)
            output, plain, truth = (torch.from_numpy(image)[None] for image in (trial.output, trial.plain, trial.truth))
            loss = sum(self._terms(output, plain, truth).values())
            scores.append({"loss": float(loss), **trial.metrics})
            pictures.append(trial.picture(self._plan.mode))
        return Validation(mean_scores(scores), tuple(pictures[:_PREVIEW_ROWS]))


def _simulated(batch: Batch) -> tuple[Tensor, Tensor]:
    """Vary thin patches on the device, and make each one's stack of thick slices and its target."""
    with in_float32(batch["thin"]):
        thin = with_random_contrast(mirrored(batch["thin"].float()))
        thin = thin + random_lesions(thin, _LESION_SHARE)
        # Rotating in the plane commutes with slicing, after which there are fewer slices to rotate.
        both = rotated((batch["slicing"] @ thin.flatten(2)).unflatten(2, thin.shape[2:]))
    return both[:, : -FACTORS[-1]], both[:, -FACTORS[-1] :]


def _thin_aspect(example: Example) -> float:
    return 1 if example.any_axis else example.aspect


def _random_neighbours(slices: int, rng: np.random.Generator) -> Array:
    """Index the slices of a stack. Now and then the last or the first repeats, as it does at the end of a scan."""
    indices = np.arange(slices)
    if rng.random() >= _SCAN_END_SHARE:
        return indices
    if rng.random() < 0.5:
        return np.asarray(np.minimum(indices, slices // 2 + rng.integers(2)))
    return np.asarray(np.maximum(indices, slices // 2 - rng.integers(2)))


def _padded(slices: Array) -> Array:
    """Pad the first axis with zeros to the largest factor, so that samples of every factor can share a batch."""
    padding = np.zeros((FACTORS[-1] - len(slices), *slices.shape[1:]), np.float32)
    return np.concatenate([slices, padding])


def _validation_trial(tester: Tester, example: Example) -> Trial:
    """Try the network on a block from the middle of an example's tissue."""
    centre = np.median(example.tissue, axis=0).astype(int)
    last_start = np.maximum(example.thin.shape - _VALIDATION_BLOCK, 0)
    start = np.clip(centre - _VALIDATION_BLOCK // 2, 0, last_start) // 2 * 2  # even, so that pairs stay whole
    across, rows, columns = map(slice, start, start + _VALIDATION_BLOCK)
    thin = example.thin[across, rows, columns].astype(np.float32)
    thick = None
    if example.thick is not None:
        thick = example.thick[across.start // 2 : across.stop // 2, rows, columns].astype(np.float32)
    return tester.trial(thin, thick, tester.factors[0], example.aspect)
