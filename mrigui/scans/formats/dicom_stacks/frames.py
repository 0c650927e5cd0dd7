"""Dividing a stack into scans, and a scan into whole frames."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

from mrigui.scans.formats.dicom_stacks.layout import SliceLayout
from mrigui.scans.formats.dicom_stacks.slices import Diffusion, StoredSlice, Timing
from mrigui.scans.formats.dicom_stacks.timeline import stored_order

Frame = Sequence[StoredSlice]
"""One image for each position, in order along the normal."""


def scans_in(stack: Sequence[StoredSlice]) -> list[list[StoredSlice]]:
    """The slices of each echo and each type of image."""
    scans: dict[Hashable, list[StoredSlice]] = {}
    for image in sorted(stack, key=lambda image: (image.timing.EchoTime, stored_order(image))):
        scans.setdefault((image.timing.EchoTime, image.part, image.image_type), []).append(image)
    return list(scans.values())


def frames_of(layout: SliceLayout) -> list[Frame]:
    """The frames of a layout that is not ragged. They are in order of time, unless that mixes weightings within one."""
    frames: list[Frame] = list(zip(*layout.places, strict=True))
    if all(len(set(map(_weighting, frame))) == 1 for frame in frames):
        return frames
    first_weightings = sorted(map(_weighting, layout.places[0]))
    if any(sorted(map(_weighting, place)) != first_weightings for place in layout.places):
        return frames  # each slice has times of its own, as in a gated scan
    return list(zip(*(sorted(place, key=_weighting) for place in layout.places), strict=True))


def _weighting(image: StoredSlice) -> tuple[Timing, Diffusion]:
    return image.timing, image.diffusion or Diffusion(0, ())


def is_stored_in_order(frame: Frame) -> bool:
    """Whether a frame's slices are numbered from one end to the other."""
    keys = [stored_order(image) for image in frame]
    return len(set(keys)) == len(keys) and keys in (sorted(keys), sorted(keys, reverse=True))


def unfinished_frames(stack: Sequence[StoredSlice]) -> set[StoredSlice]:
    """The slices of each scan's last frame, where the scan was stopped before that frame was whole."""
    if not stack[0].is_placed:
        return set()
    return {image for scan in scans_in(stack) for image in _unfinished_frame(SliceLayout.of(scan))}


def _unfinished_frame(layout: SliceLayout) -> Frame:
    """The images that are left over after the whole frames, if they surely are the start of one more frame."""
    whole_count = int(layout.repeats.min())
    # One frame alone would be another kind of scan, and the slices after it may as well be repeats of bad ones.
    if whole_count == 1 or layout.repeats.max() != whole_count + 1:
        return []
    whole: list[Frame] = list(zip(*layout.places, strict=False))
    rest = [place[-1] for place in layout.places if len(place) > whole_count]
    frames = [*whole, rest]
    return rest if _are_marked_apart(frames) or _follow_each_other(frames) else []


def _are_marked_apart(frames: list[Frame]) -> bool:
    """Whether the slices of each frame have one frame number, acquisition number or weighting, which no other has."""
    for marks in (
        [{image.moment.frame for image in frame} for frame in frames],
        [{image.moment.acquisition for image in frame} for frame in frames],
        [{_weighting(image) for image in frame} for frame in frames],
    ):
        if all(len(own) == 1 for own in marks) and len(set().union(*marks)) == len(frames):
            return True
    return False


def _follow_each_other(frames: list[Frame]) -> bool:
    """Whether each frame is stored whole and in order before the next one starts."""
    return all(map(is_stored_in_order, frames)) and all(
        max(map(stored_order, earlier)) < min(map(stored_order, later)) for earlier, later in pairwise(frames)
    )
