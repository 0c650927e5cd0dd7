"""Which scans a reconstruction takes. Needs no torch, so that the window can ask at any time."""

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.kspace import Axes
from mrigui.scans.volume import Volume, not_a_magnitude
from mrigui.scans.zero_filled import axes_note, read_as
from mrigui.tasks.kspace.settings import RawInference, Undersampling

LEAST_SIDE = 16
# Scanners pad k-space and skip part of the echo, which leaves a scan as good as fully sampled.
FULLY_SAMPLED = 1.5


def with_axes(volume: Volume, axes: Axes | None) -> Volume:
    """The scan, read with these axes if it is a bare array. Raises `UserError` if its axes remain unknown."""
    if volume.raw and axes and volume.raw.readings:
        return read_as(volume, axes)
    if volume.raw and not volume.raw.settled:
        raise UserError(f"{volume.name}: {axes_note(volume.raw)}")
    return volume


def why_not_a_reference(volume: Volume) -> str:
    """Why a scan cannot stand for the true image, as words that follow its name. It is empty if the scan can."""
    if volume.raw and volume.raw.acceleration > FULLY_SAMPLED:
        return f"is undersampled {volume.raw.acceleration:.1f} times already, so its true image is unknown"
    if sorted(volume.shape)[1] < LEAST_SIDE:
        return f"has slices under {LEAST_SIDE} voxels wide"
    return not_a_magnitude(volume, "undersampling")


def check_can_be_undersampled(volume: Volume, settings: Undersampling) -> None:
    """Raise `UserError` unless a faster scan can be simulated from this one."""
    if not settings.acceleration:
        raise UserError("Setting acceleration is needed to undersample a scan.")
    if reason := why_not_a_reference(with_axes(volume, None)):
        raise UserError(f"{volume.name} {reason}.")


def raw_jobs(case: Case, settings: RawInference) -> list[Case]:
    """One job for each scan that can be reconstructed. If none can, the first one's objection is raised."""
    jobs = []
    objections = []
    for volume in case.volumes:
        try:
            _check_can_be_reconstructed(volume, settings)
            jobs.append(Case(case.name, (volume,)))
        except UserError as error:
            objections.append(error)
    if not jobs:
        raise objections[0]
    return jobs


def _check_can_be_reconstructed(volume: Volume, settings: RawInference) -> None:
    if settings.axes and volume.raw and volume.raw.readings:
        return  # naming the axes reads the data anew, which is left to the predictor
    if settings.acceleration:
        check_can_be_undersampled(volume, settings)
    elif not with_axes(volume, None).raw:
        raise UserError(
            f"{volume.name} is not raw k-space: simulate some with Edit > Undersample, or set acceleration."
        )
