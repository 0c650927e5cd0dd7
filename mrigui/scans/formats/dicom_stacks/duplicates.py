"""Leaving out slices that came twice, as when an archive sends a file again under a new UID."""

from collections.abc import Hashable

import numpy as np

from mrigui.scans.formats.dicom_stacks.layout import SliceLayout
from mrigui.scans.formats.dicom_stacks.pixels import stored_pixels
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice


def without_duplicates(stack: list[StoredSlice], label: str) -> list[StoredSlice]:
    """The stack without the slices that repeat another in position, parameters and every pixel.

    The frames of a series can be alike too, as blank slices are. So a repeat is left out only if it has the other's
    number as well, or if the frames are whole without it and were not before.
    """
    stack = _without_repeats(stack, label, same_number=True)
    if not stack[0].is_placed or not SliceLayout.of(stack).raggedness():
        return stack
    distinct = _without_repeats(stack, label, same_number=False)
    return stack if SliceLayout.of(distinct).raggedness() else distinct


def _without_repeats(stack: list[StoredSlice], label: str, *, same_number: bool) -> list[StoredSlice]:
    alike: dict[Hashable, list[StoredSlice]] = {}
    for image in stack:
        number = (image.number, image.index) if same_number else None
        alike.setdefault((image.position, image.timing, image.part, image.scaling, number), []).append(image)
    suspects = [group for group in alike.values() if len(group) > 1 and group[0].position]
    images = [image for group in suspects for image in group]
    pixels = dict(zip(images, stored_pixels(images, label), strict=True))
    repeats = set()
    for group in suspects:
        for place, image in enumerate(group):
            if any(np.array_equal(pixels[image], pixels[earlier]) for earlier in group[:place]):
                repeats.add(image)
    return [image for image in stack if image not in repeats]
