"""Checking what dcm2niix made of a stack against the headers of its slices."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrigui.scans.formats.dicom_stacks.frames import frames_of, is_stored_in_order
from mrigui.scans.formats.dicom_stacks.layout import SliceLayout
from mrigui.scans.formats.dicom_stacks.pixels import stored_pixels
from mrigui.scans.formats.dicom_stacks.regridding import regridded, starts_at_far_end
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice
from mrigui.scans.formats.dicom_stacks.timeline import stored_order, time_marks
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
    if volume.shape[axis] != len(layout.places) or layout.raggedness():
        return None
    if _mixes_scans(converted, layout) or _lost_its_b_values(converted):
        return None
    order = slice(None, None, -1 if starts_at_far_end(volume, layout) else 1)
    errors = np.linalg.norm(_slice_centres(volume, axis) - layout.centres[order], axis=1)
    if _may_be_shuffled(converted, layout) and not _has_its_pixels(volume, axis, order, layout, label):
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
    if any(len({image.diffusion for image in place if image.diffusion}) > 1 for place in layout.places):
        return not converted.volume.name.endswith("_ADC")  # dcm2niix's extra copy, with the scanner's trace image
    return any(len({(image.timing, image.part) for image in place}) > 1 for place in layout.places)


def _lost_its_b_values(converted: Sourced) -> bool:
    """Whether it has b = 0 throughout, against its headers. dcm2niix gives that for GE's images with no direction."""
    gradients = converted.volume.gradients
    if not gradients or any(gradients.b_values):
        return False
    return any(image.diffusion and image.diffusion.b_value for image in converted.slices)


def _slice_centres(volume: Volume, axis: int) -> Array:
    indices = np.tile((np.array(volume.shape) - 1) / 2, (volume.shape[axis], 1))
    indices[:, axis] = np.arange(volume.shape[axis])
    return volume.to_world(indices)


def _may_be_shuffled(converted: Sourced, layout: SliceLayout) -> bool:
    """Whether a volume of the right extent may still have its images in the wrong order.

    dcm2niix goes by instance numbers and by an enhanced file's indices, more than by positions and times. Classic
    files that are numbered in order need not be read again for this.
    """
    if converted.is_overlay or converted.volume.kind is Kind.COLOUR:
        return False
    if any(image.index for image in converted.slices):
        return True
    if any(place != sorted(place, key=stored_order) for place in layout.places):
        return True
    return not all(map(is_stored_in_order, frames_of(layout)))


def _has_its_pixels(volume: Volume, axis: int, order: slice, layout: SliceLayout, label: str) -> bool:
    """Whether the volume holds at each place the images that belong there, going by their mean values.

    `order` turns the volume's slices along `axis` into the order of the layout.
    """
    frames = frames_of(layout)
    expected = np.array(_means([image for frame in frames for image in frame], label)).reshape(len(frames), -1)
    other_axes = tuple(other for other in range(3) if other != axis)
    found = volume.voxels.mean(axis=other_axes, dtype=float).reshape(len(layout.places), -1)[order].T
    tolerance = _SAME_VALUE * np.abs(found).max()
    is_timed = all(map(time_marks, layout.places))
    if is_timed and not volume.gradients and found.shape == expected.shape:
        return bool(np.abs(found - expected).max() <= tolerance)
    for frame in found:
        matches = np.abs(expected - frame) <= tolerance
        # Diffusion frames may come in any order. Where nothing tells frames apart, only the places can be checked.
        is_sound = matches.all(axis=1).any() if frames[0][0].diffusion else matches.any(axis=0).all()
        if not is_sound:
            return False
    return True


def _means(images: list[StoredSlice], label: str) -> list[float]:
    """The mean value of each image. One file is decoded at a time."""
    by_file: dict[Path, list[StoredSlice]] = {}
    for image in images:
        by_file.setdefault(image.path, []).append(image)
    means = {}
    for own in by_file.values():
        for image, pixels in zip(own, stored_pixels(own, label), strict=True):
            means[image] = pixels.mean() * image.scaling.slope + image.scaling.intercept
    return [means[image] for image in images]
