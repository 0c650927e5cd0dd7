"""Reading one DICOM series, through dcm2niix."""

import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import dcm2niix
import numpy as np

from mrigui.errors import UserError, cause_of
from mrigui.files import file_safe
from mrigui.scans.dicom_index import Instance, by_orientation, spacing_faults
from mrigui.scans.limits import MAX_VOXELS
from mrigui.scans.names import natural_order
from mrigui.scans.nifti import read_image, sidecar_of
from mrigui.scans.volume import Volume

_CONVERTED = "series"
_TIME_LIMIT_SECONDS = 600
# dcm2niix writes a corrected copy beside a volume whose own geometry is wrong.
_CORRECTIONS = {
    "_Eq_": "It was resampled to even spacing, so some slices are interpolated, not measured.",
    "_Tilt_": "The slices are sheared, and were resampled to a square grid.",
}
_DOUBTS = {
    "Unable to determine slice direction": "The slice direction is not certain: check for a flip.",
    "Missing images?": "The instance numbers have gaps: images may be missing.",
}


def read_series(series: list[Instance], source: object) -> list[Volume]:
    """Every volume in one series: one for each echo, and for magnitude and phase."""
    first = series[0]
    name = file_safe(f"{first.series_number} {first.description}")
    label = f"Series {name} in {source}"
    if (voxels := sum(instance.voxels for instance in series)) > MAX_VOXELS:
        raise UserError(f"{label} has {voxels:,} voxels, past the limit of {MAX_VOXELS:,}.")
    stacks = by_orientation(series)
    volumes = []
    for number, stack in enumerate(stacks, 1):
        notes = spacing_faults(stack)
        if len(stacks) > 1:
            notes.append(
                f"The series has slices in {len(stacks)} orientations: this part holds {len(stack)} of its "
                f"{len(series)} images."
            )
        part = name if number == 1 else f"{name}_part{number}"
        volumes += [_described(volume, stack) for volume in _convert(stack, part, label, notes)]
    return volumes


def _described(volume: Volume, stack: list[Instance]) -> Volume:
    first = stack[0]
    if not first.has_spacing:
        volume = volume.noting("The headers give no pixel spacing: 1 mm is assumed, so distances are not true.")
    if not first.has_orientation and volume.oriented:
        volume = volume.noting("The headers give no orientation: left and right are unknown.")
    return replace(
        volume,
        patient=first.patient,
        study_date=first.study_date,
        series_uid=first.series_uid,
        sources=tuple(instance.path for instance in stack),
        calibrated=volume.calibrated and first.has_spacing,
        oriented=volume.oriented and first.has_orientation,
    )


def _convert(stack: list[Instance], name: str, label: str, notes: list[str]) -> list[Volume]:
    with tempfile.TemporaryDirectory(prefix="mrigui-") as scratch:
        # Short, plain names: dcm2niix cannot see long Windows paths, and would read the whole folder around a file.
        staged = Path(scratch, "in")
        try:
            staged.mkdir()
            for number, instance in enumerate(stack):
                shutil.copyfile(instance.path, staged / f"{number:06}.dcm")
            done = subprocess.run(
                [dcm2niix.bin, "-g", "i", "-b", "y", "-ba", "y", "-z", "n", "-f", _CONVERTED, "-o", ".", "in"],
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
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UserError(f"{label} could not be read: {cause_of(error)}.") from error
        written = sorted(Path(scratch).glob("*.nii"), key=lambda path: natural_order(path.stem))
        if done.returncode or not written:
            last_words = (done.stdout.strip().splitlines() or ["dcm2niix stopped"])[-1]
            cause = notes[0][0].lower() + notes[0][1:] if notes else last_words.strip().rstrip(".") + "."
            raise UserError(f"{label} could not be put together: {cause}")
        if not notes:
            notes = [note for words, note in _DOUBTS.items() if words in done.stdout]
        volumes = []
        for path in written:
            if not any(mark in path.stem for mark in _CORRECTIONS):
                volume = _read_corrected(path, written, label, notes)
                volumes.append(replace(volume, name=name + path.stem.removeprefix(_CONVERTED)))
        return volumes


def _read_corrected(path: Path, written: list[Path], label: str, notes: list[str]) -> Volume:
    copies = [other for other in written if other.stem.startswith(tuple(path.stem + mark for mark in _CORRECTIONS))]
    best = max(copies, key=lambda copy: len(copy.stem), default=path)
    if best != path and sidecar_of(path).exists():
        sidecar_of(path).replace(sidecar_of(best))
    volume = read_image(best, label).noting(*notes, *(note for mark, note in _CORRECTIONS.items() if mark in best.stem))
    return _in_display_units(volume)


def _in_display_units(volume: Volume) -> Volume:
    """dcm2niix gives Philips' floating-point values, where every other viewer shows the rescaled ones."""
    fields = volume.acquisition
    factor = fields.get("PhilipsRescaleSlope", 0) * fields.get("PhilipsScaleSlope", 0)
    if not fields.get("UsePhilipsFloatNotDisplayScaling") or not factor:
        return volume
    return replace(
        volume,
        voxels=(volume.voxels * factor).astype(np.float32),
        acquisition={**fields, "UsePhilipsFloatNotDisplayScaling": 0},
    )
