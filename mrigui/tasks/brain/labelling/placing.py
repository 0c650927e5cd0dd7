"""Placing a head in the atlas's space, with nothing but the network's own labels to go by."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np
import scipy
import torch

from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.networks.labeller import Labeller
from mrigui.scans.intensity import peak_of
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.alignment import SUPPLE, Evidence, agreement, refined
from mrigui.tasks.brain.atlas import VOXEL_MM, Atlas
from mrigui.tasks.brain.classes import BRAIN, Class
from mrigui.tasks.brain.intensities import family_of
from mrigui.tasks.brain.labelling.shading import evened, levelled
from mrigui.tasks.brain.labelling.signal import Signal, transformed
from mrigui.tasks.brain.labelling.view import View

_TISSUE_SHARE_OF_PEAK = 0.15
_SAMPLE_MM = 4.0
_CROWN_MM = 110.0
"""So far down from its top, a head is mostly brain, with no face or neck."""
_CROWN_CENTRE = np.array([0.0, -17.0, 22.0])
"""Where the centre of that part lies in the atlas's space."""
_LEVEL_RADIUS_MM = 50.0
_PITCHES_DEGREES = (0, 25, -25)
_SEARCH_BLUR_MM = 6.0
_SEARCH_POINTS = 3000
_FIT_POINTS = 12_000
_FIT_MARGIN_MM = 8.0
_MOST_ROUNDS = 5
_SETTLED_MM = 2.0
"""Labels lean towards the atlas, so a head that had to be moved further than this is labelled again."""
_LEAST_POINTS = 50
"""With fewer points of white matter or of cortex, there is no brain."""
_LARGEST_SIZE = 2.5
"""A fit that makes the head this many times as large as is usual has found none."""
_LEAST_SIDE_MM = 15.0
_LARGEST_SIDE_MM = 2000.0


@dataclass(frozen=True, eq=False)
class Placed:
    """A scan that is ready to be labelled."""

    signal: Signal
    """Without shading, and at the network's level."""
    to_atlas: Array
    evidence: Evidence
    """The coarse labels by which it was placed."""

    @property
    def family(self) -> str:
        """Whether it looks like T1, T2 or FLAIR, whatever its name."""
        intensities = self.signal.at(self.evidence.positions.to(self.signal.voxels.device))
        return family_of(intensities.cpu().numpy(), self.evidence.probabilities.argmax(-1).numpy())


def place(scan: Volume, network: Labeller, atlas: Atlas, device: torch.device, control: Control) -> Placed:
    """Place a scan: by the top of the head, then by labels made without the atlas, then by labels made with it."""
    sides = scan.spacing * scan.shape
    if sides.min() < _LEAST_SIDE_MM or sides.max() > _LARGEST_SIDE_MM:
        size = " × ".join(f"{side:.3g}" for side in sides)
        raise UserError(f"{scan.name} measures {size} mm, so it cannot hold a head.")
    signal, to_atlas = _by_crown(Signal.of(scan, device), scan.name)

    unguided = _with_brain(View(network, signal, to_atlas, None), scan.name)
    control.check()
    to_atlas = _searched(unguided, atlas)
    signal = levelled(signal, unguided)

    for _ in range(_MOST_ROUNDS):
        evidence = _with_brain(View(network, signal, to_atlas, atlas), scan.name)
        control.check()
        near_brain = _around_brain(evidence, _FIT_POINTS)
        before = to_atlas
        to_atlas = refined(near_brain, atlas.probabilities, before, SUPPLE, exact=True)
        moves = (transformed(to_atlas, near_brain.positions) - transformed(before, near_brain.positions)).norm(dim=-1)
        if moves.mean() < _SETTLED_MM:
            break
    if np.linalg.norm(np.linalg.inv(to_atlas)[:3, :3], 2) > _LARGEST_SIZE / VOXEL_MM:
        raise _no_brain(scan.name)
    return Placed(evened(signal, evidence), to_atlas, evidence)


def _no_brain(name: str) -> UserError:
    return UserError(f"No brain was found in {name}. The model needs a T1, T2 or FLAIR scan of a head.")


def _by_crown(signal: Signal, name: str) -> tuple[Signal, Array]:
    """Level and place a head roughly, by the tissue near its top."""
    steps = np.maximum(np.rint(_SAMPLE_MM / nib.affines.voxel_sizes(signal.affine)), 1).astype(int)
    voxels = signal.voxels[:: steps[0], :: steps[1], :: steps[2]].cpu().numpy()
    is_tissue = voxels > _TISSUE_SHARE_OF_PEAK * peak_of(voxels)
    if not is_tissue.any():
        raise _no_brain(name)
    positions = nib.affines.apply_affine(signal.affine, np.argwhere(is_tissue) * steps)
    top = np.percentile(positions[:, 2], 99.9)
    centre = positions[positions[:, 2] > top - _CROWN_MM].mean(0)
    distances = np.linalg.norm(positions - centre, axis=1)
    level = float(np.median(voxels[is_tissue][distances <= distances.min() + _LEVEL_RADIUS_MM]))
    return signal.times(1 / level), _around(centre, _CROWN_CENTRE, 0)


def _around(centre: Array, centre_in_atlas: Array, pitch_degrees: float) -> Array:
    """The matrix into the atlas's space for a head of usual size, which nods by this angle."""
    linear = VOXEL_MM * scipy.spatial.transform.Rotation.from_euler("x", pitch_degrees, degrees=True).as_matrix()
    return np.asarray(nib.affines.from_matvec(linear, centre_in_atlas - linear @ centre))


def _with_brain(view: View, name: str) -> Evidence:
    """A view's evidence. Raises `UserError` if it holds no brain."""
    evidence = view.evidence()
    has_signal = view.signal.at(evidence.positions.to(view.signal.voxels.device)).cpu() > 0
    classes = evidence.probabilities.argmax(-1)
    for each in (Class.WHITE_MATTER, Class.CORTEX):
        found = has_signal[classes == each]
        if found.sum() < max(_LEAST_POINTS, 0.6 * len(found)):
            raise _no_brain(name)
    return evidence


def _searched(evidence: Evidence, atlas: Atlas) -> Array:
    """Fit a blurred atlas from several angles of the head, and refine the best fit."""
    weights = evidence.probabilities[:, list(BRAIN)].sum(-1, keepdim=True).square()
    centre = ((weights * evidence.positions).sum(0) / weights.sum()).numpy()
    centre_in_atlas = atlas.positions_of(BRAIN).mean(0) * [0, 1, 1]
    few = _around_brain(evidence, _SEARCH_POINTS)
    blurred = atlas.smoothed(_SEARCH_BLUR_MM)
    fits = [refined(few, blurred, _around(centre, centre_in_atlas, pitch)) for pitch in _PITCHES_DEGREES]
    best = max(fits, key=lambda fit: agreement(few, atlas.probabilities, fit))
    return refined(_around_brain(evidence, _FIT_POINTS), atlas.probabilities, best, exact=True)


def _around_brain(evidence: Evidence, count: int) -> Evidence:
    """At most `count` of the points in the brain's box. They are a random sample, since evidence is shuffled."""
    in_brain = evidence.positions[torch.isin(evidence.probabilities.argmax(-1), torch.tensor(BRAIN))]
    low, high = in_brain.quantile(torch.tensor([0.001, 0.999]), 0)
    is_near = ((evidence.positions > low - _FIT_MARGIN_MM) & (evidence.positions < high + _FIT_MARGIN_MM)).all(-1)
    chosen = np.flatnonzero(is_near)[:count]
    return Evidence(evidence.positions[chosen], evidence.probabilities[chosen])
