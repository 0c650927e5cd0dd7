"""Reading NRRD: `.nrrd`, or `.nhdr` with its data files, with 3D Slicer's segmentations and diffusion series."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrigui.files import scratch_folder
from mrigui.scans.formats.bids.gradients import fsl_directions, gradients_of
from mrigui.scans.formats.research.headers import TextHeader, read_text_header
from mrigui.scans.formats.research.itk import ItkImage, read_itk, unpacked_size, with_dicom_fields
from mrigui.scans.formats.research.volumes import LPS_TO_RAS, MILLIMETRES_BY_UNIT, placed_volume
from mrigui.scans.labels import as_label_map
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_TO_RAS = {"ras": np.eye(4), "las": np.diag([-1.0, 1.0, 1.0, 1.0]), "lps": LPS_TO_RAS}
_SECONDS_BY_UNIT = {"": 1.0, "s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3}
_VECTOR_OR_NONE = re.compile(r"\([^)]*\)|none")


def read(files: Sequence[Path], source: object) -> list[Volume]:
    """Read an NRRD image. A segmentation gives one label map for each of its layers."""
    header = read_text_header(files[0], source)
    fields = header.fields
    image = _read_image(header, files, source)
    if fields["encoding"] in ("gz", "gzip") and "lineskip" not in fields:
        unpacked_size(header)

    space = _space_of(fields)
    # ITK brings the spaces of three axes to LPS, and leaves those with time as they are.
    affine = (_TO_RAS.get(space[:3], LPS_TO_RAS) if space.endswith("t") else LPS_TO_RAS) @ image.affine
    affine[:3] *= MILLIMETRES_BY_UNIT.get(_units(fields, "spaceunits")[0], 1)
    is_colour = "RGB" in fields.get("kinds", "") and image.values.dtype == np.uint8
    volume = placed_volume(
        image.as_colours() if is_colour else image.values,
        affine,
        oriented=space[:3] in _TO_RAS and "spacedirections" in fields,
        calibrated="spacedirections" in fields or "spacings" in fields,
    )
    volume = with_dicom_fields(replace(volume, frame_seconds=_frame_seconds(fields, image)), image.pairs)
    if "DWMRI_b-value" in image.pairs:
        return [_with_gradients(volume, fields, image.pairs)]
    if "Segment0_ID" in image.pairs or "Segment0_Name" in image.pairs:
        return _layers(volume, image.pairs)
    return [volume]


def _read_image(header: TextHeader, files: Sequence[Path], source: object) -> ItkImage:
    """Read the file through ITK, which takes an axis outside space only if the header calls it a list.

    Where it is called time, or nothing, ITK is given a header that says "list" and points at the same voxels.
    """
    directions = _VECTOR_OR_NONE.findall(header.fields.get("spacedirections", ""))
    kinds = header.fields.get("kinds", "").split() or ["domain"] * len(directions)
    outside_space = [kind for kind, direction in zip(kinds, directions, strict=False) if direction == "none"]
    if not {"time", "domain"}.intersection(outside_space) or len(header.data_files) > 1:
        return read_itk(header.path, "NrrdImageIO", files, source)
    lines = header.text.splitlines()
    kept = [line for line in lines if line and not re.match(rb"kinds: |data ?file: ", line, re.I)]
    kept.append(b"kinds: " + b" ".join(b"list" if direction == "none" else b"domain" for direction in directions))
    if not header.data_files:
        kept.append(b"line skip: %d" % len(lines))
    kept.append(b"data file: " + os.fsencode(files[-1].absolute()))
    with scratch_folder() as scratch:
        (scratch / "image.nhdr").write_bytes(b"\n".join(kept) + b"\n")
        return read_itk(scratch / "image.nhdr", "NrrdImageIO", files, source)


def _space_of(fields: dict[str, str]) -> str:
    """The initials of the header's space, such as `ras`, with a `t` if it includes time."""
    if fields.get("spacedimension") == "4":  # ITK writes its series so, and means its own space
        return "lpst"
    words = re.findall(r"[a-z]+", fields.get("space", "").lower())
    return words[0] if len(words) == 1 else "".join(word[0] for word in words)


def _units(fields: dict[str, str], name: str) -> list[str]:
    return re.findall(r'"([^"]*)"', fields.get(name, "")) or [""]


def _frame_seconds(fields: dict[str, str], image: ItkImage) -> float | None:
    kinds = fields.get("kinds", "").split()
    if "time" in kinds and "spacings" in fields:
        axis = kinds.index("time")
        step = float(fields["spacings"].split()[axis])
        units = _units(fields, "units")[axis:]
    else:
        step = image.fourth_step or 0
        units = _units(fields, "spaceunits")[3:]
    seconds = step * _SECONDS_BY_UNIT.get(units[0] if units else "", 0)
    return seconds if seconds > 0 else None


def _with_gradients(volume: Volume, fields: dict[str, str], pairs: dict[str, str]) -> Volume:
    """The volume with its diffusion weighting.

    The header has one b-value, which is that of the longest vector. The others' go with the squares of their lengths.
    """
    keys = [f"DWMRI_gradient_{frame:04}" for frame in range(volume.frames)]
    if not all(key in pairs for key in keys):
        return volume.noting("The b-values were left out, since the header does not give each frame's direction.")
    vectors = np.array([pairs[key].split() for key in keys], float)
    lengths = np.linalg.norm(vectors, axis=1)
    b_values = float(pairs["DWMRI_b-value"]) * (lengths / (lengths.max() or 1)) ** 2
    in_space = vectors @ _measurement_frame(fields) / np.where(lengths, lengths, 1)[:, None]
    in_world = in_space @ _TO_RAS.get(_space_of(fields)[:3], LPS_TO_RAS)[:3, :3]
    directions = fsl_directions(in_world, volume.affine)
    return replace(volume, gradients=gradients_of(b_values.round(2), directions.round(6)))


def _measurement_frame(fields: dict[str, str]) -> Array:
    """The axes along which the vectors are given, one in each row, in the header's space."""
    axes = _VECTOR_OR_NONE.findall(fields.get("measurementframe", ""))
    return np.array([axis.strip("()").split(",") for axis in axes], float) if axes else np.eye(3)


def _layers(volume: Volume, pairs: dict[str, str]) -> list[Volume]:
    """The label maps of a segmentation, with the segments' names. Slicer puts segments that overlap in layers."""
    names: list[dict[int, str]] = [{} for _ in range(volume.frames)]
    for key, name in pairs.items():
        if match := re.fullmatch(r"Segment(\d+)_Name", key):
            # Older files have neither key: each segment is a layer of its own there, and is 1 in it.
            layer = int(pairs.get(f"Segment{match[1]}_Layer", match[1]))
            names[layer][int(pairs.get(f"Segment{match[1]}_LabelValue", 1))] = name
    layers = []
    for index, labels in enumerate(names):
        ending = f"_layer{index + 1}" if index else ""
        layer_volume = replace(volume, voxels=volume.frame(index), name=ending, labels=dict(sorted(labels.items())))
        layers.append(as_label_map(layer_volume) or replace(layer_volume, labels={}))
    return layers
