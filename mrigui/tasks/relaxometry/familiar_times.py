"""The TR and TE that a network was trained for, which its blueprint records."""

from collections.abc import Sequence

import numpy as np

from mrigui.engine.models import Blueprint
from mrigui.scans.voxels import Array
from mrigui.tasks.relaxometry.mapping import Triple
from mrigui.tasks.relaxometry.simulation import ECHOES, RECOVERIES

_KEY = "times"
_MARGIN = 1.15
"""A time is familiar within this factor of those of the training scans."""
_SIMULATED = np.stack([RECOVERIES, ECHOES])


def familiar_times(blueprint: Blueprint) -> Array:
    """Read (training set, recovery or echo, scan, shortest or longest). A model that records none was simulated."""
    return np.array(blueprint.inputs.get(_KEY, [_SIMULATED]))


def with_times(blueprint: Blueprint, triples: Sequence[Triple], is_fine_tuned: bool) -> Blueprint:
    """Record the times of the scans that a model learns from, or those of the simulation if there are no scans.

    A model that is fine-tuned keeps those that it knew.
    """
    ranges = _SIMULATED
    if triples:
        times = np.array([(triple.recovery, triple.echo) for triple in triples])
        ranges = np.stack([times.min(0) / _MARGIN, times.max(0) * _MARGIN], -1)
    recorded = familiar_times(blueprint).tolist() if is_fine_tuned else []
    if ranges.tolist() not in recorded:
        recorded.append(ranges.tolist())
    return blueprint.model_copy(update={"inputs": {**blueprint.inputs, _KEY: recorded}})


def are_familiar(triple: Triple, ranges: Array) -> Array:
    """Mark those of the three scans whose times lie within what the model learnt from."""
    times = np.stack([triple.recovery, triple.echo])
    is_within = (ranges[..., 0] <= times) & (times <= ranges[..., 1])
    return np.asarray(is_within.all(1).any(0))
