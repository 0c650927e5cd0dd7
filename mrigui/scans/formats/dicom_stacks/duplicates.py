"""Leaving out slices that came twice, as when an archive sends a file again under a new UID."""

from collections.abc import Hashable

from mrigui.scans.formats.dicom_stacks.frames import scans_in
from mrigui.scans.formats.dicom_stacks.layout import SliceLayout
from mrigui.scans.formats.dicom_stacks.pixels import stored_pixels
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice


def without_duplicates(stack: list[StoredSlice], label: str) -> list[StoredSlice]:
    """The stack without the slices that repeat another in position, parameters and every pixel.

    The frames of a series can be alike too, as blank slices are. So a repeat is left out only if it has the other's
    number as well, or if the frames are whole without it and were not before.
    """
    distinct = _without_repeats(stack, label, same_number=True)
    if not stack[0].is_placed or _is_whole(distinct):
        return distinct
    if _is_whole(stack):  # the files have no numbers of their own, and some slices are blank in several frames
        return stack
    fewest = _without_repeats(distinct, label, same_number=False)
    return fewest if _is_whole(fewest) else distinct


def _is_whole(stack: list[StoredSlice]) -> bool:
    return not any(SliceLayout.of(scan).raggedness() for scan in scans_in(stack))


def _without_repeats(stack: list[StoredSlice], label: str, *, same_number: bool) -> list[StoredSlice]:
    alike: dict[Hashable, list[StoredSlice]] = {}
    for image in stack:
        number = (image.number, image.index) if same_number else None
        parameters = (image.timing, image.part, image.scaling, image.diffusion, image.moment.frame)
        alike.setdefault((image.position, parameters, number), []).append(image)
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
