"""Reading Philips' `.PAR` with its `.REC`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nibabel.parrec import PSL_TO_RAS, PARRECArrayProxy, PARRECHeader, parse_PAR_header, vol_is_full

from mrigui.scans.formats.bids.gradients import fsl_directions, gradients_of
from mrigui.scans.formats.bids.sidecar import person_name
from mrigui.scans.formats.research.volumes import check_size, placed_volume
from mrigui.scans.volume import Gradients, Patient, Volume
from mrigui.scans.voxels import Array

_KEYS_OF_A_VOLUME = ["image_type_mr", "scanning sequence", "echo number"]
_SAME_SCALE = 1e-3
_TIME_PRECISION = 0.01
"""The header gives the start of each dynamic to this many seconds."""
_RESCALED = "The scanner gave each frame a scale of its own: all were put on the scale of the first."


class _Part(NamedTuple):
    """What an image holds: the ending of its name, its DICOM image type, and whether it is in units of signal."""

    ending: str
    image_type: tuple[str, ...]
    is_signal: bool


_PARTS = {
    0: _Part("", ("ORIGINAL", "PRIMARY", "M"), True),
    1: _Part("_real", ("ORIGINAL", "PRIMARY", "REAL"), True),
    2: _Part("_imaginary", ("ORIGINAL", "PRIMARY", "IMAGINARY"), True),
    3: _Part("_ph", ("ORIGINAL", "PRIMARY", "PHASE"), False),
    4: _Part("_real", ("ORIGINAL", "PRIMARY", "REAL"), True),  # with its phase corrected, as in inversion recovery
}
_SCANNERS_MAP = _Part("_map", ("DERIVED", "PRIMARY", "MAP"), False)


def read(files: Sequence[Path], source: object) -> list[Volume]:
    """Read the values that the scanner displays. As in DICOM, each echo and each kind of image is a volume."""
    with files[0].open(encoding="latin-1") as text:
        general, images = parse_PAR_header(text)
    # nibabel takes the lines to be in the order of the images.
    images = images[np.argsort(images["index in REC file"], kind="stable")]
    if not vol_is_full(images["slice number"], general["max_slices"]).all():
        raise ValueError("some of its slices are missing")
    # A scanner's map, or a scan that was stopped early, has fewer frames than the header announces.
    header = PARRECHeader(general, images, permit_truncated=True, strict_sort=True)
    shape = header.get_data_shape()
    check_size(shape, files, source)
    stored = PARRECArrayProxy(str(files[1]), header, mmap=False).get_unscaled().reshape(*shape[:3], -1, order="F")
    lines = images[header.get_sorted_slice_indices()].reshape(shape[2], -1, order="F")
    keys = lines[_KEYS_OF_A_VOLUME]
    if np.any(keys != keys[0]):
        raise ValueError("its slices cannot be sorted into volumes")
    has_echoes = len(np.unique(images["echo number"])) > 1
    notes = _notes_on_dynamics(general, images)
    volumes = []
    for key in np.unique(keys[0]):
        frames = keys[0] == key
        volume = _volume(stored[..., frames], lines[:, frames], header)
        echo = f"_e{key['echo number']}" if has_echoes else ""
        volumes.append(replace(volume, name=echo + volume.name).noting(*notes))
    return volumes


def _notes_on_dynamics(general: dict[str, Any], images: Array) -> list[str]:
    dynamics = len(np.unique(images["dynamic scan number"]))
    if dynamics >= general["max_dynamics"]:
        return []
    return [f"It has {dynamics} of the {general['max_dynamics']} dynamics that its header announces."]


def _volume(stored: Array, lines: Array, header: PARRECHeader) -> Volume:
    """Make one volume. `lines` has the header's line for each slice and frame."""
    general = header.general_info
    part = _PARTS.get(int(lines["image_type_mr"][0, 0]), _SCANNERS_MAP)
    factors = _to_first_frames_scale(lines) if part.is_signal else None
    values = stored * lines["rescale slope"].astype(np.float32) + lines["rescale intercept"].astype(np.float32)
    if factors is not None:
        values *= factors
    volume = placed_volume(values, header.get_affine())
    date = re.match(r"(\d{4})\.(\d\d)\.(\d\d)", general.get("exam_date", ""))
    return replace(
        volume.noting(_RESCALED) if factors is not None else volume,
        name=part.ending,
        acquisition=_parameters(general, lines[0], part),
        patient=Patient(name=person_name(general.get("patient_name", ""))),
        study_date="-".join(date.groups()) if date else "",
        gradients=_gradients(lines[0], volume) if general["diffusion"] and part.is_signal else None,
        frame_seconds=_frame_seconds(general, lines[0]),
    )


def _to_first_frames_scale(lines: Array) -> Array | None:
    """The factor for each frame, where the frames have scales of their own.

    A displayed value is the signal times the rescale slope and the scale slope.
    """
    scales = lines["rescale slope"] * lines["scale slope"]
    is_by_frame = np.all(scales > 0) and np.allclose(scales, scales[0], rtol=_SAME_SCALE, atol=0)
    if not is_by_frame or np.allclose(scales, scales[0, 0], rtol=_SAME_SCALE, atol=0):
        return None
    return np.asarray(scales[0, 0] / scales[0], np.float32)


def _parameters(general: dict[str, Any], frames: Array, part: _Part) -> dict[str, object]:
    """The BIDS fields of a volume, from one line for each frame. Of several repetition times, none is its own."""
    repetition_ms = np.trim_zeros(general["repetition_time"])
    first = frames[0]
    fields = {
        "Manufacturer": "Philips",
        "SeriesDescription": general.get("protocol_name"),
        "ImageType": list(part.image_type),
        "RepetitionTime": _one_or_each(repetition_ms / 1000) if len(repetition_ms) == 1 else None,
        "EchoTime": _one_or_each(frames["echo_time"] / 1000),
        "InversionTime": _one_or_each(frames["Inversion delay"] / 1000),
        "FlipAngle": _one_or_each(frames["image_flip_angle"]),
        "EchoTrainLength": int(first["TURBO factor"]),
        "SliceThickness": float(first["slice thickness"]),
        "PhilipsRescaleSlope": float(first["rescale slope"]),
        "PhilipsRescaleIntercept": float(first["rescale intercept"]),
        "PhilipsScaleSlope": float(first["scale slope"]),
    }
    return {name: value for name, value in fields.items() if value} | {"UsePhilipsFloatNotDisplayScaling": 0}


def _one_or_each(numbers: Array) -> float | list[float]:
    values: list[float] = numbers.round(9).tolist()
    return values[0] if len(set(values)) == 1 else values


def _gradients(frames: Array, volume: Volume) -> Gradients:
    b_values = frames["diffusion_b_factor"]
    if "diffusion" not in (frames.dtype.names or ()):  # version 4.0 has no directions
        return Gradients(tuple(b_values.tolist()))
    in_world = frames["diffusion"] @ PSL_TO_RAS[:3, :3].T * (b_values > 0)[:, None]
    return gradients_of(b_values, fsl_directions(in_world, volume.affine).round(6))


def _frame_seconds(general: dict[str, Any], frames: Array) -> float | None:
    """The time between dynamics, where each frame is one. It is the repetition time only if one shot makes a frame."""
    if len(frames) < 2 or len(np.unique(frames["dynamic scan number"])) < len(frames):
        return None
    begins = frames["dyn_scan_begin_time"]
    seconds = float(begins[-1] - begins[0]) / (len(frames) - 1)
    repetition = float(general["repetition_time"][0]) / 1000
    if abs(seconds - repetition) < _TIME_PRECISION:
        return repetition
    return seconds if seconds > 0 else None
