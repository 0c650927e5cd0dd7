"""Evening out a scan's shading, and scaling it to the level that the network works at."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.scans.voxels import Array
from mrigui.tasks.brain.alignment import Evidence
from mrigui.tasks.brain.classes import Class
from mrigui.tasks.brain.intensities import tissue_level
from mrigui.tasks.brain.labelling.signal import Signal, transformed

_FITTED = (Class.WHITE_MATTER, Class.CORTEX, Class.CEREBELLAR_CORTEX)
_REACH_MM = 80.0
"""Positions are divided by this, so that they are about 1 at the brain's surface."""
_RIDGE = 3e-3
_OUTLIER_LOG = 0.1
_ROUNDS = 4
_KNOTS = 24
_LARGEST_LOG_GAIN = 0.7


def levelled(signal: Signal, evidence: Evidence) -> Signal:
    """Scale a signal so that its tissue level is 1."""
    intensities = signal.at(evidence.positions.to(signal.voxels.device)).cpu().numpy()
    return signal.times(1 / tissue_level(intensities, evidence.probabilities.argmax(-1).numpy()))


def evened(signal: Signal, evidence: Evidence) -> Signal:
    """Divide a signal by its shading, and level it.

    The model is log(intensity) = the tissue's own level + a quadratic in the position, fitted robustly.
    """
    device = signal.voxels.device
    intensities = signal.at(evidence.positions.to(device)).cpu()
    classes = evidence.probabilities.argmax(-1)
    is_fitted = torch.isin(classes, torch.tensor(_FITTED)) & (intensities > 0)
    centre = evidence.positions[is_fitted].mean(0)
    tissues = torch.stack([classes[is_fitted] == each for each in _FITTED], -1).float()
    terms = _terms(evidence.positions[is_fitted] - centre)
    coefficients = _robust_fit(tissues.numpy(), terms.numpy(), intensities[is_fitted].log().numpy())

    shape = signal.voxels.shape
    knots = torch.stack(torch.meshgrid(*[torch.linspace(0, size - 1, _KNOTS) for size in shape], indexing="ij"), -1)
    log_shading = _terms(transformed(signal.affine, knots) - centre) @ torch.from_numpy(coefficients).float()
    coarse_gain = (-log_shading.clamp(-_LARGEST_LOG_GAIN, _LARGEST_LOG_GAIN)).exp().to(device)
    gain = functional.interpolate(coarse_gain[None, None], shape, mode="trilinear", align_corners=True)[0, 0]
    return levelled(signal.times(gain), evidence)


def _terms(offsets: Tensor) -> Tensor:
    """The nine terms of a quadratic, at offsets (..., 3) from the brain's centre."""
    x, y, z = (offsets / _REACH_MM).clamp(-1.3, 1.3).unbind(-1)
    return torch.stack([x, y, z, x * x, y * y, z * z, x * y, x * z, y * z], -1)


def _robust_fit(tissues: Array, terms: Array, logs: Array) -> Array:
    """Fit the coefficients of the terms by reweighted least squares, in which outliers count for little."""
    design = np.hstack([tissues, terms]).astype(float)
    ridge = np.diag([1e-9] * tissues.shape[1] + [_RIDGE] * terms.shape[1])
    weights = np.ones(len(logs))
    for _ in range(_ROUNDS):
        weighted = design.T * (weights / weights.sum())
        solution = np.linalg.solve(weighted @ design + ridge, weighted @ logs)
        weights = 1 / (1 + np.square((logs - design @ solution) / _OUTLIER_LOG))
    return np.asarray(solution[tissues.shape[1] :])
