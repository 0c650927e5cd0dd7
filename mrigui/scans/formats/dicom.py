"""Reading one DICOM series, through dcm2niix."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import dcm2niix
import numpy as np

from mrigui.errors import UserError, cause_of
from mrigui.files import file_safe, scratch_folder
from mrigui.scans.dicom_source import MANUFACTURER
from mrigui.scans.formats.dicom_index import Instance, dicom_source
from mrigui.scans.formats.dicom_stacks import SliceLayout, by_orientation, evenly_spaced
from mrigui.scans.formats.limits import MAX_VOXELS
from mrigui.scans.formats.names import natural_order
from mrigui.scans.formats.nifti import read_image, sidecar_of
from mrigui.scans.volume import Origin, Volume

_CONVERTED_STEM = "series"
_TIME_LIMIT_SECONDS = 600
_EVENED = "It was brought to even spacing, so some slices are interpolated, not measured."
# dcm2niix writes a corrected copy beside a volume whose own geometry is wrong. These marks in its name say how.
_CORRECTIONS = {
    "_Eq_": _EVENED,
    "_Tilt_": "The slices are sheared, and were resampled to a square grid.",
}
# What dcm2niix prints when it is unsure, and the note for the user.
_DOUBTS = {
    "Unable to determine slice direction": "The slice direction is not certain: check for a flip.",
    "Missing images?": "The instance numbers have gaps: images may be missing.",
}


def read_series(series: list[Instance], source: object) -> list[Volume]:
    """Read every volume in one series: one for each orientation, each echo, and for magnitude and phase."""
    first = series[0]
    name = file_safe(f"{first.series_number} {first.description}")
    label = f"Series {name} in {source}"
    voxel_count = sum(instance.voxel_count for instance in series)
    if voxel_count > MAX_VOXELS:
        raise UserError(f"{label} has {voxel_count:,} voxels, past the limit of {MAX_VOXELS:,}.")
    stacks = by_orientation(series)
    volumes = []
    for number, stack in enumerate(stacks, 1):
        layout = SliceLayout.of(stack)
        notes = layout.faults()
        if len(stacks) > 1:
            notes.append(
                f"The series has slices in {len(stacks)} orientations: this part holds {len(stack)} of its "
                f"{len(series)} images."
            )
        stack_name = name if number == 1 else f"{name}_part{number}"
        for volume in _convert(stack, layout, stack_name, label, notes):
            volumes.append(_described(volume, stack))
    return volumes


def _described(volume: Volume, stack: list[Instance]) -> Volume:
    """The volume with what the DICOM headers say of its patient, its series and its geometry."""
    first = stack[0]
    source = dicom_source(stack)
    if not first.has_spacing:
        volume = volume.noting("The headers give no pixel spacing: 1 mm is assumed, so distances are not true.")
    if not first.has_orientation and volume.oriented:
        volume = volume.noting("The headers give no orientation: left and right are unknown.")
    return replace(
        volume,
        patient=first.patient,
        study_date=first.study_date,
        series_uid=first.series_uid,
        dicom=source,
        origin=Origin.COMPUTED if source.header.get("Manufacturer") == MANUFACTURER else volume.origin,
        sources=tuple(instance.path for instance in stack),
        calibrated=volume.calibrated and first.has_spacing,
        oriented=volume.oriented and first.has_orientation,
    )


def _run_dcm2niix(stack: list[Instance], scratch: Path, reorient: bool) -> subprocess.CompletedProcess[str]:
    """Convert a stack into NIfTI files with sidecars, in the folder `scratch`."""
    # Short, plain names: dcm2niix cannot see long Windows paths, and would read the whole folder around a file.
    (scratch / "in").mkdir()
    for number, instance in enumerate(stack):
        shutil.copyfile(instance.path, scratch / "in" / f"{number:06}.dcm")
    options = [
        *("-g", "i"),  # ignore the user's file of defaults
        *("-b", "y"),  # write a sidecar
        *("-ba", "y"),  # keep the patient's name out of it
        *("-z", "n"),  # do not compress
        *("-x", "n" if reorient else "i"),  # do not crop; with "i", do not reorder the axes either
        *("-f", _CONVERTED_STEM),
    ]
    return subprocess.run(
        [dcm2niix.bin, *options, "-o", ".", "in"],
        cwd=scratch,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=_TIME_LIMIT_SECONDS,
        check=False,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _convert(stack: list[Instance], layout: SliceLayout, name: str, label: str, notes: list[str]) -> list[Volume]:
    """Read one stack of parallel slices. `label` names it in messages, and `notes` has its known faults."""
    with scratch_folder() as scratch:
        try:
            process = _run_dcm2niix(stack, scratch, reorient=not layout.is_uneven)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UserError(f"{label} could not be read: {cause_of(error)}.") from error
        written = sorted(scratch.glob("*.nii"), key=lambda path: natural_order(path.stem))
        uncorrected = [path for path in written if not any(mark in path.stem for mark in _CORRECTIONS)]
        if layout.is_uneven:
            # dcm2niix's own repair moves every slice, and fails on unsigned pixels.
            stacked = [read_image(path, label) for path in uncorrected]
            if not stacked or any(volume.shape[2] != len(layout.depths) for volume in stacked):
                raise _failure(label, notes, process.stdout)
            volumes = [evenly_spaced(volume, layout, label).noting(*notes, _EVENED) for volume in stacked]
        elif process.returncode or not uncorrected:
            raise _failure(label, notes, process.stdout)
        else:
            notes = notes or [note for words, note in _DOUBTS.items() if words in process.stdout]
            volumes = [_read_corrected(path, written, label, notes) for path in uncorrected]
    # dcm2niix tells the volumes of a series apart by endings, such as _e2 for an echo and _ph for phase.
    endings = [path.stem.removeprefix(_CONVERTED_STEM) for path in uncorrected]
    return [
        replace(_in_display_units(volume), name=name + ending) for volume, ending in zip(volumes, endings, strict=True)
    ]


def _failure(label: str, faults: list[str], printed: str) -> UserError:
    """The error for a stack that gave no volume. Its cause is the first known fault, or else dcm2niix's last line."""
    if faults:
        cause = faults[0][0].lower() + faults[0][1:]
    else:
        lines = printed.strip().splitlines() or ["dcm2niix stopped"]
        cause = lines[-1].strip().rstrip(".") + "."
    return UserError(f"{label} could not be put together: {cause}")


def _read_corrected(path: Path, written: list[Path], label: str, notes: list[str]) -> Volume:
    """Read the most corrected copy that dcm2niix wrote of a volume, with a note on each correction."""
    prefixes = tuple(path.stem + mark for mark in _CORRECTIONS)
    copies = [other for other in written if other.stem.startswith(prefixes)]
    best = max(copies, key=lambda copy: len(copy.stem), default=path)
    if best != path and sidecar_of(path).exists():
        sidecar_of(path).replace(sidecar_of(best))
    corrections = [note for mark, note in _CORRECTIONS.items() if mark in best.stem]
    return read_image(best, label).noting(*notes, *corrections)


def _in_display_units(volume: Volume) -> Volume:
    """The volume in the units that every other viewer shows, where dcm2niix gave Philips' floating-point values."""
    fields = volume.acquisition
    factor = fields.get("PhilipsRescaleSlope", 0) * fields.get("PhilipsScaleSlope", 0)
    if not fields.get("UsePhilipsFloatNotDisplayScaling") or not factor:
        return volume
    return replace(
        volume,
        voxels=(volume.voxels * factor).astype(np.float32),
        acquisition={**fields, "UsePhilipsFloatNotDisplayScaling": 0},
    )
