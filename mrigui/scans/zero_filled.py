"""The zero-filled image that stands for raw data among the scans."""

from __future__ import annotations

from dataclasses import replace

from mrigui.errors import UserError
from mrigui.scans.kspace import Axes, KSpace
from mrigui.scans.volume import NO_GEOMETRY, Volume, unplaced_affine
from mrigui.scans.voxels import Array


def zero_filled_volume(raw: KSpace, spacing: Array | None = None) -> Volume:
    """The volume that shows raw data as its zero-filled image, and carries the data. It has no orientation."""
    voxels = raw.zero_filled()
    calibrated = spacing is not None
    affine = unplaced_affine(voxels.shape, 1.0 if spacing is None else spacing)
    note = "The file gives no orientation: left and right are unknown." if calibrated else NO_GEOMETRY
    return Volume(voxels, affine, notes=(note,), oriented=False, calibrated=calibrated, raw=raw)


def read_as(volume: Volume, axes: Axes) -> Volume:
    """The raw data of a bare array read anew, with its axes as the user names them."""
    raw = volume.raw
    assert raw is not None
    if axes != raw.axes and not raw.readings:
        raise UserError(f"Setting axes does not apply to {volume.name}, whose file names its own axes.")
    if len(axes) != raw.stored.ndim:
        size = " × ".join(map(str, raw.stored.shape))
        raise UserError(f"Setting axes has {len(axes)} names, and {volume.name} has {raw.stored.ndim} axes: {size}.")
    notes = tuple(note for note in volume.notes if note != axes_note(raw))
    raw = replace(raw, axes=axes, settled=True)
    voxels = raw.zero_filled()
    return replace(volume, voxels=voxels, affine=unplaced_affine(voxels.shape), raw=raw, notes=notes)


def axes_note(raw: KSpace) -> str:
    """The note that says how the axes of a bare array were read, or asks the user to name them."""
    size = " × ".join(map(str, raw.stored.shape))
    if raw.settled:
        return f"Its axes ({size}) are read as {', '.join(raw.axes)}, since its images are lit from different sides."
    choices = " or ".join(f"axes={','.join(reading)}" for reading in raw.readings)
    return f"The array ({size}) does not say which axis holds coils: choose in the k-space panel, or set {choices}."
