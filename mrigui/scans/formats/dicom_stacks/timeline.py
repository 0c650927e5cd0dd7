"""The order of frames in time, and the time between them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrigui.scans.formats.dicom_stacks.slices import StoredSlice
from mrigui.scans.volume import Volume

_DAY_SECONDS = 86400
_EVEN_GAPS = 0.2
"""How far, as a share, the times between frames may differ and still count as even."""
_SAME_STEP = 0.02
"""How far, as a share, the clock may be from the repetition time for that to be the time between frames."""
_SHORTEST_FRAME_SECONDS = 1.0
"""Below this, a repetition time is that of one line and not of a frame, unless the scan is echo-planar."""


def stored_order(image: StoredSlice) -> tuple[int, int]:
    """A sort key that puts slices in the order of their instance numbers, and of the frames in one file."""
    return image.number, image.index


def in_time_order(images: Sequence[StoredSlice]) -> list[StoredSlice]:
    """The images of one position in the order in which they were acquired, or else in their stored order."""
    marks = time_marks(images)
    if not marks:
        return sorted(images, key=stored_order)
    return [images[each] for each in np.argsort(marks)]


def time_marks(images: Sequence[StoredSlice]) -> list[float]:
    """A number for each image of one position that puts them in order, or nothing if the headers give none."""
    return _if_distinct([image.moment.frame for image in images]) or _seconds(images)


def _seconds(images: Sequence[StoredSlice]) -> list[float]:
    """When each image was acquired, by the clock or else within the heartbeat."""
    clock = _if_distinct([image.moment.clock for image in images])
    if clock and max(clock) - min(clock) > _DAY_SECONDS / 2:  # the scan went on past midnight
        return [time + _DAY_SECONDS if time < _DAY_SECONDS / 2 else time for time in clock]
    return clock or _if_distinct([image.moment.trigger for image in images])


def _if_distinct(marks: list[float | None]) -> list[float]:
    stated = [mark for mark in marks if mark is not None]
    return stated if len(set(stated)) == len(marks) else []


def with_frame_time(volume: Volume, images: Sequence[StoredSlice]) -> Volume:
    """The volume with the true time between its frames. `images` has one slice of each frame, all at one position.

    dcm2niix gives the repetition time, which for a dynamic or a cine scan is not that time.
    """
    if volume.frames == 1 or len(images) != volume.frames:
        return volume
    if len({image.timing for image in images}) > 1:
        return _without_frame_time(volume)
    stated = volume.frame_seconds or images[0].timing.RepetitionTime
    times = [] if volume.gradients else _seconds(images)
    is_echo_planar = "EP" in str(volume.acquisition.get("ScanningSequence")) or images[0].is_mosaic
    if not times and (not stated or (stated < _SHORTEST_FRAME_SECONDS and not is_echo_planar)):
        return _without_frame_time(volume)
    if not times and not volume.gradients:
        times = [stated * number for number in _if_distinct([image.moment.frame for image in images])]
    return _timed(volume, sorted(times), stated) if times else replace(volume, frame_seconds=stated)


def _timed(volume: Volume, times: list[float], stated: float) -> Volume:
    """The volume with the step between these times, or with each of them if they are uneven."""
    gaps = np.diff(times)
    step = float(gaps.mean())
    is_in_whole_seconds = all(time % 1 == 0 for time in times) and gaps.min() > 1
    rounding = 1 if is_in_whole_seconds else 0
    if np.ptp(gaps) > max(_EVEN_GAPS * step, rounding):
        starts = [round(time - times[0], 6) for time in times]
        volume = replace(_without_frame_time(volume), acquisition={**volume.acquisition, "VolumeTiming": starts})
        return volume.noting(f"The frames are unevenly spaced in time, {gaps.min():.3g} to {gaps.max():.3g} s apart.")
    is_as_stated = abs(step - stated) <= max(_SAME_STEP * step, rounding / len(gaps))
    return replace(volume, frame_seconds=stated if stated and is_as_stated else round(step, 6))


def _without_frame_time(volume: Volume) -> Volume:
    # The header that dcm2niix wrote has the repetition time, which would be saved again.
    return replace(volume, frame_seconds=None, header=None)
