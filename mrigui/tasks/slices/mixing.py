"""From a stack of thick slices and the network's waves to the thin slices within the middle one.

Training and inference share this, so that the loss is on the very slices that the user gets.
"""

import math
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.hardware.devices import in_float32
from mrigui.networks.reslicers import WAVES, Interpolator
from mrigui.physics.profiles import box_profile, cosines, cubic_weights
from mrigui.scans.voxels import Array
from mrigui.tasks.slices.geometry import Thinning
from mrigui.tasks.slices.settings import FACTORS, Plan

_USUAL_ASPECT = 3.5
_LEAST_FILLED = 0.5


def conditions_of(thinning: Thinning) -> Array:
    """Describe thick slices to the network by two numbers near 0: for their spacing, and for the gap between them."""
    spacing = 2 * math.log(_trained_aspect(thinning) / _USUAL_ASPECT)
    gap = 5 * (1 - max(thinning.filled, _LEAST_FILLED))
    return np.array([spacing, gap], np.float32)


def _trained_aspect(thinning: Thinning) -> float:
    """Limit the aspect to the range that training covers."""
    return min(max(thinning.aspect, FACTORS[0]), FACTORS[-1])


@lru_cache(maxsize=64)
def mixing_of(thinning: Thinning, plan: Plan) -> Array:
    """Make the (thin slice, thick slice + wave) matrix that gives the thin slices within a stack's middle one.

        guess = cubic interpolation of the stack + the waves that are no finer than the pixels
        thin  = guess + (middle slice − profile · guess)

    The shift in the second line makes the thin slices thicken to what was measured. A learnt profile is not linear,
    so it gets no shift.
    """
    factor = thinning.factor
    waves_in_use = min(factor, round(_trained_aspect(thinning)))
    waves = cosines(factor, WAVES) * (np.arange(WAVES) < waves_in_use)
    guess = np.hstack([_middle_cubic(plan.slices, factor), waves])
    if plan.learnt_profile:
        return np.asarray(guess, np.float32)
    middle_slice = np.eye(1, plan.slices + WAVES, plan.slices // 2)
    shift = middle_slice - box_profile(factor, thinning.filled) @ guess
    return np.asarray(guess + shift, np.float32)


@cache
def _middle_cubic(slices: int, factor: int) -> Array:
    """Keep those rows of the cubic interpolation's matrix that lie within the middle slice."""
    first = slices // 2 * factor
    return cubic_weights(slices, factor)[first : first + factor]


def thin_slices(network: Interpolator, stack: Tensor, conditions: Tensor, mixing: Tensor) -> Tensor:
    """Turn (batch, thick slice, row, column) into (batch, thin slice, row, column).

    `mixing` is one matrix from `mixing_of`, or one for each sample of the batch.
    """
    slices_and_waves = torch.cat([stack, network(stack, conditions)], 1)
    with in_float32(stack):
        thin = mixing @ slices_and_waves.flatten(2)
        return thin.unflatten(2, slices_and_waves.shape[2:])  # type: ignore[no-any-return]
