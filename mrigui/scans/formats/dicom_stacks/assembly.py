"""Building a stack's volumes from its slices' own pixels and positions, where dcm2niix does not get them right."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.formats.dicom_stacks.checking import ENDINGS, Sourced
from mrigui.scans.formats.dicom_stacks.diffusion import with_stated_gradients
from mrigui.scans.formats.dicom_stacks.frames import Frame, frames_of, scans_in
from mrigui.scans.formats.dicom_stacks.layout import SliceLayout
from mrigui.scans.formats.dicom_stacks.pixels import stored_pixels
from mrigui.scans.formats.dicom_stacks.regridding import regridded
from mrigui.scans.formats.dicom_stacks.slices import Scaling, StoredSlice
from mrigui.scans.volume import Gradients, Kind, Volume, as_voxels
from mrigui.scans.voxels import Array

_AXIAL = (1, 0, 0, 0, 1, 0)
_GRADIENTS_LEFT_OUT = "Its b-values and directions are left out, since they could not be matched with its frames."
_DIRECTIONS_LEFT_OUT = "Its diffusion directions are left out, since they could not be matched with its frames."
_FIELDS_OF_ONE_SCAN = ("ImageType", "ComplexImageComponent", "EchoNumber", "BidsGuess", "Units")
"""The fields of a sidecar, besides its times and angle, that do not hold for the other scans of its series."""


def assembled(stack: list[StoredSlice], converted: Sequence[Sourced], label: str) -> list[Sourced]:
    """One volume for each echo and each type of image, named by its ending as dcm2niix would name it.

    `converted` is what dcm2niix gave, of which the sidecars are still of use.
    """
    echo_times = sorted({image.timing.EchoTime for image in stack})
    volumes = []
    for slices in scans_in(stack):
        first = slices[0]
        layout = SliceLayout.of(slices) if first.is_placed else _assumed_layout(slices)
        if cause := layout.raggedness():
            raise UserError(f"{label} could not be put together: {cause}.")
        frames = frames_of(layout)
        echo = f"_e{echo_times.index(first.timing.EchoTime) + 1}" if len(echo_times) > 1 else ""
        volume = replace(_stacked(frames, layout, label), name=echo + ENDINGS.get(first.part, ""))
        volumes.append(Sourced(_with_sidecar(volume, frames, converted), slices, frames))
    return volumes


def _assumed_layout(slices: list[StoredSlice]) -> SliceLayout:
    """The layout of slices with no positions: in their stored order, and their stated gap or else 1 mm apart."""
    first = slices[0]
    orientation = first.orientation or _AXIAL
    one = SliceLayout.of([replace(first, orientation=orientation, position=first.position or (0, 0, 0))])
    positions = one.positions[0] + np.outer(np.arange(len(slices)), one.normal * (first.stated_gap or 1))
    return replace(one, places=[[image] for image in slices], positions=positions)


def _stacked(frames: list[Frame], layout: SliceLayout, label: str) -> Volume:
    """The volume of these frames, with dcm2niix's axes: along a row, up a column, and along the normal."""
    images = [image for frame in frames for image in frame]
    first = images[0]
    pixels = stored_pixels(images, label)
    if pixels[0].ndim == 3:
        if len(frames) > 1 or pixels[0].dtype != np.uint8:
            raise UserError(f"{label} is in colour, which is read only with one frame of 8 bits for each colour.")
        stored = np.stack(pixels).transpose(2, 1, 0, 3)
        volume = Volume(stored[:, ::-1].copy(), np.eye(4), kind=Kind.COLOUR)
    else:
        reference = first.scaling if len(frames) > 1 else None
        values = [_values(each, image.scaling, reference) for each, image in zip(pixels, images, strict=True)]
        stored = np.stack(values).reshape(len(frames), -1, *values[0].shape).T
        read = as_voxels(np.asfortranarray(stored[:, ::-1]))
        volume = Volume(read.voxels, np.eye(4), notes=tuple(read.notes))
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([layout.across, -layout.down, layout.normal * (first.stated_gap or 1)])
    affine[:3, 3] = layout.positions[0] + layout.down * (first.size[1] - 1)
    volume = replace(volume, affine=affine)
    return regridded(volume, layout, label) if len(layout.places) > 1 else volume


def _values(pixels: Array, scaling: Scaling, reference: Scaling | None) -> Array:
    """A slice's displayed values. Philips scales each frame anew, so they are all put on the scale of `reference`."""
    values = pixels * scaling.slope + scaling.intercept
    if reference and reference.per_signal and scaling.per_signal:
        values *= reference.per_signal / scaling.per_signal
    return np.asarray(values, np.float32)


def _with_sidecar(volume: Volume, frames: list[Frame], converted: Sequence[Sourced]) -> Volume:
    """The volume with what still holds of dcm2niix's account of its slices."""
    first = frames[0][0]
    fields: dict[str, Any] = {}
    own = next((each for each in converted if first in each.slices), converted[0] if converted else None)
    if own:
        fields = {key: value for key, value in own.volume.acquisition.items() if key not in _FIELDS_OF_ONE_SCAN}
        if own.volume.frames == len(frames) > 1:
            volume = replace(volume, frame_seconds=own.volume.frame_seconds)
    volume = with_stated_gradients(volume, frames)
    if own and own.volume.gradients:
        volume = volume.noting(*_losses(own.volume.gradients, volume.gradients))
    if first.scaling.philips_slope:
        fields |= {
            "PhilipsRescaleSlope": first.scaling.slope,
            "PhilipsRescaleIntercept": first.scaling.intercept,
            "PhilipsScaleSlope": first.scaling.philips_slope,
            "UsePhilipsFloatNotDisplayScaling": 0,
        }
    return replace(volume, acquisition=fields)


def _losses(converted: Gradients, stated: Gradients | None) -> list[str]:
    """A note, if dcm2niix found more of the diffusion weighting than the slices' own headers are known to state."""
    if not stated:
        return [_GRADIENTS_LEFT_OUT]
    had_directions = any(map(any, converted.directions or ()))
    return [_DIRECTIONS_LEFT_OUT] if had_directions and not stated.directions else []
