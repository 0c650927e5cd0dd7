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
from mrigui.scans.dicom_source import MANUFACTURER
from mrigui.scans.formats.dicom_index import Instance, SliceLayout, by_orientation, dicom_source
from mrigui.scans.formats.limits import MAX_VOXELS, check_shape
from mrigui.scans.formats.names import natural_order
from mrigui.scans.formats.nifti import read_image, sidecar_of
from mrigui.scans.volume import Kind, Origin, Volume

_CONVERTED = "series"
_TIME_LIMIT_SECONDS = 600
_EVENED = "It was brought to even spacing, so some slices are interpolated, not measured."
# dcm2niix writes a corrected copy beside a volume whose own geometry is wrong.
_CORRECTIONS = {
    "_Eq_": _EVENED,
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
        layout = SliceLayout.of(stack)
        notes = layout.faults()
        if len(stacks) > 1:
            notes.append(
                f"The series has slices in {len(stacks)} orientations: this part holds {len(stack)} of its "
                f"{len(series)} images."
            )
        part = name if number == 1 else f"{name}_part{number}"
        volumes += [_described(volume, stack) for volume in _convert(stack, layout, part, label, notes)]
    return volumes


def _described(volume: Volume, stack: list[Instance]) -> Volume:
    first, source = stack[0], dicom_source(stack)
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
    # Short, plain names: dcm2niix cannot see long Windows paths, and would read the whole folder around a file.
    (scratch / "in").mkdir()
    for number, instance in enumerate(stack):
        shutil.copyfile(instance.path, scratch / "in" / f"{number:06}.dcm")
    options = ["-g", "i", "-b", "y", "-ba", "y", "-z", "n", "-x", "n" if reorient else "i", "-f", _CONVERTED]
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
    with tempfile.TemporaryDirectory(prefix="mrigui-") as scratch:
        try:
            done = _run_dcm2niix(stack, Path(scratch), reorient=not layout.is_uneven)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UserError(f"{label} could not be read: {cause_of(error)}.") from error
        written = sorted(Path(scratch).glob("*.nii"), key=lambda path: natural_order(path.stem))
        plain = [path for path in written if not any(mark in path.stem for mark in _CORRECTIONS)]
        last_words = (done.stdout.strip().splitlines() or ["dcm2niix stopped"])[-1].strip().rstrip(".")
        cause = notes[0][0].lower() + notes[0][1:] if notes else f"{last_words}."
        failure = UserError(f"{label} could not be put together: {cause}")
        if layout.is_uneven:
            # dcm2niix's own repair moves every slice, and fails on unsigned pixels.
            stacked = [read_image(path, label) for path in plain]
            if not stacked or any(volume.shape[2] != len(layout.depths) for volume in stacked):
                raise failure
            volumes = [_evenly_spaced(volume, layout, label).noting(*notes, _EVENED) for volume in stacked]
        elif done.returncode or not plain:
            raise failure
        else:
            notes = notes or [note for words, note in _DOUBTS.items() if words in done.stdout]
            volumes = [_read_corrected(path, written, label, notes) for path in plain]
    return [
        replace(_in_display_units(volume), name=name + path.stem.removeprefix(_CONVERTED))
        for volume, path in zip(volumes, plain, strict=True)
    ]


def _evenly_spaced(volume: Volume, layout: SliceLayout, label: str) -> Volume:
    """Each measured slice at its own position, and linear interpolation in the gaps."""
    normal = np.cross(*volume.affine[:3, :2].T)
    heights = (layout.positions - volume.affine[:3, 3]) @ normal / np.linalg.norm(normal)
    positions = layout.positions[np.argsort(np.abs(heights))]
    along = np.sort(np.abs(heights))
    count = round(along[-1] / np.diff(along).min()) + 1
    check_shape((*volume.shape[:2], count, volume.frames), label)
    between = np.interp(np.linspace(0, along[-1], count), along, np.arange(len(along))).round(2)
    below, share = between.astype(int), (between % 1).reshape(-1, *[1] * (volume.voxels.ndim - 3)).astype(np.float32)
    voxels = volume.voxels[:, :, below] * (1 - share) + volume.voxels[:, :, np.ceil(between).astype(int)] * share
    affine = volume.affine.copy()
    affine[:3, 2] = (positions[-1] - positions[0]) / (count - 1)
    return replace(
        volume, voxels=voxels.astype(np.uint8 if volume.kind is Kind.COLOUR else np.float32), affine=affine, header=None
    )


def _read_corrected(path: Path, written: list[Path], label: str, notes: list[str]) -> Volume:
    copies = [other for other in written if other.stem.startswith(tuple(path.stem + mark for mark in _CORRECTIONS))]
    best = max(copies, key=lambda copy: len(copy.stem), default=path)
    if best != path and sidecar_of(path).exists():
        sidecar_of(path).replace(sidecar_of(best))
    return read_image(best, label).noting(*notes, *(note for mark, note in _CORRECTIONS.items() if mark in best.stem))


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
