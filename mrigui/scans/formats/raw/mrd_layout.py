"""Which slice and which frame each ISMRMRD line belongs to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrigui.scans.formats.raw.header import Header
from mrigui.scans.formats.raw.mrd_lines import FRAME_COUNTERS, PARTITION, STEP, USER_COUNTERS, Lines, group_numbers
from mrigui.scans.voxels import Array

_LINE_COUNTERS = (STEP, PARTITION, "slice", "average", *FRAME_COUNTERS)
"""The counters that tell one measurement of a line from every other."""
_SAME_POSITION_MM = 0.5
_SAME_DIRECTION = 0.01
_LEAST_SHARE_OF_LINES = 0.5
"""An image with less than this share of the fullest one's lines was not finished."""


class Layout(NamedTuple):
    """How a scan's lines make up its images."""

    frames: Array
    """Each line's frame."""
    frame_counters: dict[str, Array]
    """Each frame's value of each counter that can make frames."""
    slice_heads: Array
    """One acquisition header of each slice, in the order in which the slices lie."""
    notes: list[str]


def layout_of(lines: Lines, header: Header) -> Layout:
    """Sort lines into frames and slices.

    Every combination of set, repetition, cardiac phase and contrast is a frame. So is each diffusion weighting, and
    each value of a user's counter under which the whole scan is measured again.
    """
    counters = [*FRAME_COUNTERS]
    if header.diffusion_counter not in ("", *counters):
        counters.append(header.diffusion_counter)
    for name in USER_COUNTERS:
        if _repeats_the_scan(lines.counter(name), lines, (*_LINE_COUNTERS, *counters)):
            counters.append(name)
    frames = lines.groups(*counters)
    _, first_lines = np.unique(frames, return_index=True)
    frame_counters = {name: lines.counter(name)[first_lines] for name in counters}
    notes = [*_repeat_notes(lines, counters), *_gap_notes(lines, frames, header), *_movement_notes(lines)]
    return Layout(frames, frame_counters, _slice_heads(lines), notes)


def number_slices_by_position(lines: Lines, is_image: Array) -> Lines:
    """The lines with a slice number for each position, if the file measures several positions under one number."""
    positions = group_numbers(lines.heads["position"])
    if not _repeats_the_scan(positions[is_image], lines.where(is_image), _LINE_COUNTERS):
        return lines
    heads = lines.heads.copy()
    heads["idx"]["slice"] = positions
    return replace(lines, heads=heads)


def _repeats_the_scan(values: Array, lines: Lines, counters: tuple[str, ...]) -> bool:
    """Whether the lines that agree in these counters are each measured under all of several values."""
    value_count = len(np.unique(values))
    if value_count == 1:
        return False
    places = lines.groups(*counters)
    return bool(group_numbers(places, values).max() + 1 == value_count * (places.max() + 1))


def _slice_heads(lines: Lines) -> Array:
    """One header of each slice, in the order in which they lie. Scanners often number them interleaved."""
    _, first_lines = np.unique(lines.counter("slice"), return_index=True)
    heads = lines.heads[first_lines]
    across = heads["slice_dir"][0]
    if not across.any():
        across = heads["position"][-1] - heads["position"][0]
    return np.asarray(heads[np.argsort(heads["position"] @ across, kind="stable")])


def _repeat_notes(lines: Lines, counters: list[str]) -> list[str]:
    """A note if lines are measured again with no counter to say why."""
    repeats = len(lines) - (lines.groups(*_LINE_COUNTERS, *counters).max() + 1)
    if not repeats:
        return []
    return [f"{repeats:,} of its {len(lines):,} lines repeat others and are not marked as averages: the mean is used."]


def _gap_notes(lines: Lines, frames: Array, header: Header) -> list[str]:
    """Notes on slices that are missing, and on images that lack most of their lines."""
    notes = []
    slices = lines.groups("slice")
    slice_count = slices.max() + 1
    expected = np.ptp(lines.counter("slice")) + 1
    if not lines.counter("slice").min():  # slices may be numbered from 1, or be a part that was cut out on purpose
        expected = max(expected, header.last("slice") + 1)
    if slice_count < expected:
        notes.append(f"It holds only {slice_count} of its {expected} slices.")

    _, distinct = np.unique(group_numbers(frames, slices, lines.groups(STEP, PARTITION)), return_index=True)
    images = frames[distinct] * slice_count + slices[distinct]
    line_counts = np.bincount(images, minlength=(frames.max() + 1) * slice_count)
    if unfinished := np.count_nonzero(line_counts < _LEAST_SHARE_OF_LINES * line_counts.max()):
        notes.append(f"Most or all lines are missing in {unfinished} of its {len(line_counts)} images.")
    return notes


def _movement_notes(lines: Lines) -> list[str]:
    """A note if the lines of one slice do not all lie at one place."""
    _, first_lines, slices = np.unique(lines.counter("slice"), return_index=True, return_inverse=True)
    first_heads = lines.heads[first_lines][slices]
    tolerances = {"position": _SAME_POSITION_MM, "read_dir": _SAME_DIRECTION, "phase_dir": _SAME_DIRECTION}
    if all(np.allclose(lines.heads[name], first_heads[name], rtol=0, atol=most) for name, most in tolerances.items()):
        return []
    return ["Its slices move or turn during the scan, and each is shown where it lay at first."]
