"""Finding the affine map that takes a head into the atlas's space."""

from collections.abc import Mapping
from typing import NamedTuple

import nibabel as nib
import numpy as np
import scipy
import torch
from torch import Tensor

from mrigui.scans.voxels import Array
from mrigui.tasks.brain.atlas import VOXEL_MM, priors_at
from mrigui.tasks.brain.classes import BRAIN, NUMBERS, OUTSIDE_BRAIN, Class

_RIGHT_LANDMARKS: Mapping[Class, tuple[float, float, float]] = {
    Class.WHITE_MATTER: (27, -18, 20),
    Class.CORTEX: (32, -20, 15),
    Class.CEREBELLAR_CORTEX: (24, -62, -36),
    Class.THALAMUS: (11, -18, 7),
    Class.CAUDATE: (13, 9, 10),
    Class.PUTAMEN: (25, 2, -1),
    Class.HIPPOCAMPUS: (26, -21, -14),
    Class.AMYGDALA: (23, -4, -19),
    Class.BRAIN_STEM: (0, -30, -33),
}
"""Roughly where the centres of these structures lie in MNI space. They tie the atlas to it."""
LANDMARK_NUMBERS = sorted({number for each in _RIGHT_LANDMARKS for number in NUMBERS[each]})
_OUTLIER_SHARE = 0.03
"""The least probability of any label at any place, so that a few wrong labels cannot pull the fit."""
STIFF = 0.5
"""A penalty on stretching that keeps a fit from going astray while the labels are poor."""
SUPPLE = 0.05
"""One that lets the atlas reach a large head's surface. The network cuts off what lies outside the atlas."""
_REACH_MM = 50.0
"""A typical distance from the brain's centre. It makes a shift and a turn equally large steps for the optimiser."""
_FIRST_STEP = 0.05
"""The optimiser's first step has length 1, which stands for this much turning, stretching or shifting."""
_ROUGH_STOP = {"maxiter": 20, "ftol": 1e-5}
_EXACT_STOP = {"maxiter": 40, "ftol": 1e-7}


class Evidence(NamedTuple):
    """What is known of a head's anatomy."""

    positions: Tensor
    """Points (count, 3) in the patient's RAS millimetres."""
    probabilities: Tensor
    """Each class's probability (count, class) at them."""


def by_landmarks(numbers: Array, affine: Array) -> Array:
    """Fit the matrix from a label map's world to the atlas's space, by the centres of its large structures."""
    indices = np.argwhere(np.isin(numbers, LANDMARK_NUMBERS))
    numbers_there = numbers[tuple(indices.T)]
    found = []
    wanted = []
    for each, (x, y, z) in _RIGHT_LANDMARKS.items():
        for number, side in zip(NUMBERS[each], (-1, 1), strict=True):
            own_indices = indices[numbers_there == number]
            if len(own_indices):
                found.append(nib.affines.apply_affine(affine, own_indices.mean(0)))
                wanted.append((side * x, y, z))
    return _similarity(np.array(found), np.array(wanted))


def _similarity(found: Array, wanted: Array) -> Array:
    """The turn, scale and shift that bring points (count, 3) nearest to others (Umeyama 1991)."""
    found_offsets = found - found.mean(0)
    left, singular_values, right = np.linalg.svd((wanted - wanted.mean(0)).T @ found_offsets)
    signs = np.array([1, 1, np.linalg.det(left @ right)])
    linear = (left * signs) @ right * (singular_values @ signs) / np.square(found_offsets).sum()
    return np.asarray(nib.affines.from_matvec(linear, wanted.mean(0) - linear @ found.mean(0)))


def agreement(evidence: Evidence, probabilities: Tensor, to_atlas: Array) -> float:
    """The mean probability that the atlas gives to the labels inside the brain, where the head is placed like this."""
    matrix = torch.from_numpy(to_atlas).float()
    priors = priors_at(probabilities, evidence.positions @ matrix[:3, :3].T + matrix[:3, 3])
    found = _comparable(evidence.probabilities)[:, 1:]
    return float((found * _comparable(priors)[:, 1:]).sum() / found.sum().clamp(min=1))


def likeness(first: Tensor, second: Tensor, priors: Tensor) -> float:
    """How alike two heads' probabilities (point, class) are, in what sets them apart from the atlas's.

    It is the correlation of their departures from the atlas, inside the brain.
    """
    expected = _comparable(priors)
    in_brain = expected[:, 0] < 0.5
    departures = [(_comparable(found) - expected)[in_brain].flatten() for found in (first, second)]
    return float(torch.cosine_similarity(departures[0], departures[1], 0))


def refined(
    evidence: Evidence, probabilities: Tensor, start: Array, stretch_penalty: float = STIFF, exact: bool = False
) -> Array:
    """Improve a matrix T from the patient's world to the atlas's space, by maximum likelihood.

    It minimises -mean log(sum over classes of p(x) prior(T x) + a floor), with a small penalty on stretching. Only the
    points that were scanned count, so a head that is cut off is placed as well as a whole one.

    An `exact` fit takes twice as long. Any other stops early, at a place that rounding can move by a tenth of a voxel.
    """
    found = _comparable(evidence.probabilities)
    first = torch.from_numpy(start).float()
    placed = evidence.positions @ first[:3, :3].T + first[:3, 3]
    centre = placed.mean(0)

    def parts(change: Tensor) -> tuple[Tensor, Tensor]:
        linear = torch.matrix_exp(change[:, :3])
        return linear, centre - linear @ centre + _REACH_MM * change[:, 3]

    @torch.enable_grad()
    def cost_and_gradient(parameters: Array) -> tuple[float, Array]:
        change = torch.tensor(parameters.reshape(3, 4) * _FIRST_STEP, dtype=torch.float32, requires_grad=True)
        linear, shift = parts(change)
        priors = _comparable(priors_at(probabilities, placed @ linear.T + shift))
        misfit = -((found * priors).sum(-1) + _OUTLIER_SHARE).log().mean()
        scaled = linear @ first[:3, :3] / VOXEL_MM
        stretch = (scaled.T @ scaled - torch.eye(3)) / 2
        total = misfit + stretch_penalty * stretch.square().sum()
        [gradient] = torch.autograd.grad(total, change)
        return total.item(), _FIRST_STEP * gradient.double().numpy().ravel()

    stop = _EXACT_STOP if exact else _ROUGH_STOP
    best = scipy.optimize.minimize(cost_and_gradient, np.zeros(12), jac=True, method="L-BFGS-B", options=stop)
    linear, shift = parts(torch.from_numpy(best.x.reshape(3, 4) * _FIRST_STEP).float())
    return np.asarray(nib.affines.from_matvec(linear.double().numpy(), shift.numpy()) @ start)


def _comparable(probabilities: Tensor) -> Tensor:
    """Merge the classes that differ between heads of one anatomy, with all that lies outside the brain first.

    A stripped scan has no fluid around the brain, and a lesion is white matter.
    """
    merging = torch.zeros(len(Class), 1 + len(BRAIN))
    merging[list(OUTSIDE_BRAIN), 0] = 1
    for column, each in enumerate(BRAIN, 1):
        merging[each, column] = 1
    merging[Class.LESION] = merging[Class.WHITE_MATTER]
    return probabilities @ merging
