"""Checking what dcm2niix made of a stack against the headers of its slices."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mrigui.scans.formats.dicom_stacks.layout import SliceLayout
from mrigui.scans.formats.dicom_stacks.pixels import stored_pixels
from mrigui.scans.formats.dicom_stacks.regridding import regridded, starts_at_far_end
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array

ENDINGS = {"PHASE": "_ph", "REAL": "_real", "IMAGINARY": "_imaginary"}
"""What dcm2niix adds to a volume's name for each part of a complex image."""
_SAME_VALUE = 1e-4
"""How far, as a share, a number may be from itself after a sidecar or single precision has rounded it."""


class Sourced(NamedTuple):
    """A volume, and the stored slices that it is made of."""

    volume: Volume
    slices: list[StoredSlice]
    frames: Sequence[Sequence[StoredSlice]] = ()
    """The slices of each frame, where their order is known."""

    @property
    def is_overlay(self) -> bool:
        """Whether it holds what was drawn over the slices, and not their pixels."""
        return "_ROI" in self.volume.name


def with_own_slices(volumes: Sequence[Volume], stack: list[StoredSlice]) -> list[Sourced]:
    """Find which of a stack's slices each of its volumes is made of, by what its name and sidecar say."""
    if len(volumes) == 1:
        return [Sourced(volumes[0], stack)]
    return [Sourced(volume, _own_slices(volume, stack)) for volume in volumes]


def _own_slices(volume: Volume, stack: list[StoredSlice]) -> list[StoredSlice]:
    name = volume.name.replace("_fieldmaphz", ENDINGS["REAL"])
    part = next((part for part, ending in ENDINGS.items() if ending in name), "MAGNITUDE")
    echo_time = volume.acquisition.get("EchoTime", 0)
    image_type = tuple(volume.acquisition.get("ImageType", ()))
    marks: list[Callable[[StoredSlice], bool]] = [
        lambda image: image.part == part,
        lambda image: math.isclose(image.timing.EchoTime, echo_time, rel_tol=_SAME_VALUE),
        lambda image: _as_in_sidecar(image.image_type) == image_type[: len(image.image_type)],
    ]
    own = stack
    for has_mark in marks:
        marked = list(filter(has_mark, own))
        if len(marked) >= _slice_count(volume, stack[0]):
            own = marked
    return own


def _as_in_sidecar(image_type: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(word.upper() for word in image_type)


def _slice_count(volume: Volume, image: StoredSlice) -> float:
    """How many stored slices like this one a volume takes."""
    return volume.frames * (1 if image.is_mosaic else math.prod(volume.shape) / math.prod(image.size))


def checked(converted: list[Sourced], stack: list[StoredSlice], label: str) -> list[Sourced] | None:
    """The converted volumes with every slice in its place, or None if they disagree with the headers past mending."""
    if {image for each in converted for image in each.slices} != set(stack):
        return None
    confirmed = []
    for each in converted:
        # Volumes that nothing here tells apart, such as those of single coils, share their slices. Or one has them
        # all, and the others are extras: an overlay, or a diffusion series without the scanner's trace image.
        counts = [_slice_count(other.volume, stack[0]) for other in converted if other.slices == each.slices]
        if len(each.slices) not in (sum(counts), max(counts)):
            return None
        volume = _in_place(each, label) if stack[0].is_placed else each.volume
        if volume is None:
            return None
        confirmed.append(Sourced(volume, each.slices))
    return confirmed


def _in_place(converted: Sourced, label: str) -> Volume | None:
    """The volume on a grid that has each slice at its position, or None if its slices are not these."""
    volume = converted.volume
    layout = SliceLayout.of(converted.slices)
    axis = int(np.argmax(np.abs(layout.normal @ volume.affine[:3, :3]) / volume.spacing))
    if volume.shape[axis] != len(layout.places) or layout.raggedness() or _mixes_scans(converted, layout):
        return None
    order = slice(None, None, -1 if starts_at_far_end(volume, layout) else 1)
    errors = np.linalg.norm(_slice_centres(volume, axis) - layout.centres[order], axis=1)
    if not converted.is_overlay and not _has_its_pixels(volume, axis, layout.places[order], label):
        return None
    tolerance = 2 * layout.tolerance
    if layout.is_regular and errors.max() <= tolerance + layout.shear:
        return volume
    if axis == 2 and len(errors) > 1 and errors[0] <= tolerance:
        return regridded(volume, layout, label)
    return None


def _mixes_scans(converted: Sourced, layout: SliceLayout) -> bool:
    """Whether its frames differ in their scale or what they hold. dcm2niix does not tell which frame is which."""
    if any(len({image.scaling.per_signal for image in place}) > 1 for place in layout.places):
        return True
    if converted.volume.gradients:
        return False
    return any(len({(image.timing, image.part) for image in place}) > 1 for place in layout.places)


def _slice_centres(volume: Volume, axis: int) -> Array:
    indices = np.tile((np.array(volume.shape) - 1) / 2, (volume.shape[axis], 1))
    indices[:, axis] = np.arange(volume.shape[axis])
    return volume.to_world(indices)


def _has_its_pixels(volume: Volume, axis: int, places: list[list[StoredSlice]], label: str) -> bool:
    """Whether the volume holds at each place the images that belong there, going by their mean values.

    dcm2niix orders an enhanced file's images by their indices and not by their positions, so a volume of the right
    extent can have them in the wrong order. Classic files are not read again for this.
    """
    is_enhanced = any(image.index for place in places for image in place)
    if not is_enhanced or volume.kind is Kind.COLOUR or volume.gradients:
        return True
    images = [image for place in places for image in place]
    if len({image.path for image in images}) == len(places[0]):  # a file for each frame: one stands for them all
        images = [image for image in images if image.path == places[0][0].path]
    means = {
        image: pixels.mean() * image.scaling.slope + image.scaling.intercept
        for image, pixels in zip(images, stored_pixels(images, label), strict=True)
    }
    other_axes = tuple(other for other in range(3) if other != axis)
    found = volume.voxels.mean(axis=other_axes, dtype=float).reshape(len(places), -1)
    tolerance = _SAME_VALUE * np.abs(found).max()
    return all(
        np.abs(found_here - means[image]).min() <= tolerance
        for place, found_here in zip(places, found, strict=True)
        for image in place
        if image in means and len(place) == volume.frames
    )
