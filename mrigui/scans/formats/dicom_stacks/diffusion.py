"""The b-values and directions that the slices' own headers state."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrigui.scans.formats.bids.gradients import fsl_directions, gradients_of
from mrigui.scans.formats.dicom_stacks.frames import Frame
from mrigui.scans.formats.dicom_stacks.layout import LPS_TO_RAS
from mrigui.scans.volume import Gradients, Volume


def with_stated_gradients(volume: Volume, frames: Sequence[Frame]) -> Volume:
    """The volume with the weighting of each of its frames, if the headers state one for each."""
    stated = [frame[0].diffusion for frame in frames]
    weightings = [weighting for weighting in stated if weighting]
    b_values = tuple(weighting.b_value for weighting in weightings)
    if len(weightings) < len(frames) or not any(b_values):
        return volume
    if not any(any(weighting.direction) for weighting in weightings):
        return replace(volume, gradients=Gradients(b_values))
    directions = np.array([(b_value and direction) or (0, 0, 0) for b_value, direction in weightings]) * LPS_TO_RAS
    return replace(volume, gradients=gradients_of(b_values, fsl_directions(directions, volume.affine)))
