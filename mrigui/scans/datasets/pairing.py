"""Bringing the files of one case into one axis order."""

from dataclasses import replace

import nibabel as nib
import numpy as np

from mrigui.scans.volume import Volume


def in_axis_order_of(reference: Volume, volume: Volume) -> Volume:
    """The volume with its axes swapped and reversed, if that puts it on the reference's grid; else as it is."""
    if volume.same_grid(reference) or not (volume.oriented and reference.oriented):
        return volume
    change = nib.io_orientation(np.linalg.solve(reference.affine, volume.affine))
    voxels = nib.apply_orientation(volume.voxels, change)
    affine = volume.affine @ nib.orientations.inv_ornt_aff(change, volume.shape)
    reordered = replace(volume, voxels=voxels, affine=affine, header=None, gradients=None)
    return reordered if reordered.same_grid(reference) else volume
