"""Leaving out slices that came twice, as when an archive sends a file again under a new UID."""

import hashlib
from collections.abc import Callable, Hashable
from operator import attrgetter

import numpy as np

from mrigui.scans.formats.dicom_stacks.frames import scans_in
from mrigui.scans.formats.dicom_stacks.layout import SliceLayout
from mrigui.scans.formats.dicom_stacks.pixels import stored_pixels
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice
from mrigui.scans.formats.dicom_stacks.timeline import stored_order
from mrigui.scans.volume import Volume


def without_duplicates(stack: list[StoredSlice], label: str) -> list[StoredSlice]:
    """The stack without the slices that repeat another in position, parameters and every pixel.

    The frames of a series can be alike too, as blank slices are. So a repeat is left out only if it has the other's
    number as well, or if the frames are whole without it and either were not before or share their time of day.
    """
    distinct = _without_repeats(stack, label, stored_order)
    if not stack[0].is_placed:
        return distinct
    if _is_whole(distinct):
        return _without_copied_frames(distinct, label)
    if _is_whole(stack):  # the files have no numbers of their own, and some slices are blank in several frames
        return stack
    fewest = _without_repeats(distinct, label, lambda _: None)
    return fewest if _is_whole(fewest) else distinct


def with_equal_frames_noted(volume: Volume) -> Volume:
    """The volume with a note if two of its frames are the same, though the headers do not show one to be a copy."""
    if volume.frames == 1:
        return volume
    frames = np.moveaxis(volume.voxels, -1, 0)
    digests = [hashlib.sha256(frame.tobytes("F")).digest() for frame in frames if np.ptp(frame)]
    if len(set(digests)) == len(digests):
        return volume
    return volume.noting("Some of its frames are the same in every voxel: they may have come twice.")


def _without_copied_frames(stack: list[StoredSlice], label: str) -> list[StoredSlice]:
    """The stack without whole frames that came again under new numbers."""
    if any(image.moment.clock is None for image in stack):
        return stack
    places = SliceLayout.of(stack).places
    middle = places[len(places) // 2]
    if _without_repeats(middle, label, attrgetter("moment")) == middle:  # this spares decoding all the others
        return stack
    fewest = _without_repeats(stack, label, attrgetter("moment"))
    return fewest if _is_whole(fewest) else stack


def _is_whole(stack: list[StoredSlice]) -> bool:
    return not any(SliceLayout.of(scan).raggedness() for scan in scans_in(stack))


def _without_repeats(
    stack: list[StoredSlice], label: str, mark_of: Callable[[StoredSlice], Hashable]
) -> list[StoredSlice]:
    """The stack without the slices that have an earlier one's position, parameters, mark and pixels."""
    alike: dict[Hashable, list[StoredSlice]] = {}
    for image in stack:
        parameters = (image.timing, image.part, image.scaling, image.diffusion, image.moment.frame)
        alike.setdefault((image.position, parameters, mark_of(image)), []).append(image)
    suspects = [group for group in alike.values() if len(group) > 1 and group[0].position]
    images = [image for group in suspects for image in group]
    pixels = dict(zip(images, stored_pixels(images, label), strict=True))
    repeats = set()
    for group in suspects:
        seen = set()
        for image in group:
            content = pixels[image].tobytes()
            if content in seen:
                repeats.add(image)
            seen.add(content)
    return [image for image in stack if image not in repeats]
