"""Adding a scan and its corrected labels to a training set, in nnU-Net's layout."""

import hashlib
import itertools
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrigui.errors import UserError
from mrigui.files import write_json
from mrigui.scans.datasets.labelled_sets import NNUNET, SetDescription, read_description
from mrigui.scans.formats.names import is_clutter
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.intensity import finite_sample, nonzero_box
from mrigui.scans.measures.structures import structures
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Region

_HASHED_VOXELS = 100_000
_SUBJECT_DIGITS = 8


def add_to_training_set(folder: Path, scans: Mapping[str, Volume], labels: Volume, region: Region | None = None) -> str:
    """Add one case to a training set, and return its name there, which says nothing of the patient.

    `scans` are by contrast, on the labels' grid. Where only a `region` was labelled, only that is saved: the rest
    would teach that nothing is there.
    """
    label_names = {structure.value: structure.name for structure in structures(labels)}
    description = _description(folder, tuple(scans), label_names)
    first_scan = next(iter(scans.values()))
    name = _unused_case_name(folder, first_scan)
    if region and labels.voxels.any():
        region = _enclosing(region, nonzero_box(labels.voxels))
    write_json(folder / "dataset.json", description)
    for channel, scan in enumerate(scans.values()):
        write_nifti(_cropped(scan, region), folder / "imagesTr" / f"{name}_{channel:04}.nii.gz")
    write_nifti(_cropped(labels, region), folder / "labelsTr" / f"{name}.nii.gz")
    return name


def _unused_case_name(folder: Path, scan: Volume) -> str:
    """Name a case after its voxels, so that a scan added twice has one subject and stays on one side of a split."""
    sample = finite_sample(scan.voxels, _HASHED_VOXELS)
    subject = hashlib.sha256(sample.tobytes()).hexdigest()[:_SUBJECT_DIGITS]
    candidates = (f"sub-{subject}_{number:02}" for number in itertools.count(1))
    return next(name for name in candidates if not (folder / "labelsTr" / f"{name}.nii.gz").exists())


def _description(folder: Path, contrasts: tuple[str, ...], label_names: dict[int, str]) -> dict[str, object]:
    """Work out the folder's `dataset.json` with one more case, or raise `UserError` if the case does not fit."""
    path = folder / "dataset.json"
    case_count = len(list(folder.glob("labelsTr/*.nii.gz"))) + 1
    if path.is_file():
        fields = _extended_fields(path, contrasts, label_names)
    else:
        fields = _first_fields(folder, contrasts, label_names)
    return fields | {"numTraining": case_count}


def _first_fields(folder: Path, contrasts: tuple[str, ...], label_names: dict[int, str]) -> dict[str, object]:
    if folder.is_dir() and any(not is_clutter(child.name) for child in folder.iterdir()):
        raise UserError(f"{folder} is neither empty nor a training set in nnU-Net's layout: choose another folder.")
    return {
        "format_version": 1,
        "channel_names": dict(enumerate(contrasts)),
        "file_ending": ".nii.gz",
        "labels": _labels_field(label_names),
    }


def _extended_fields(path: Path, contrasts: tuple[str, ...], label_names: dict[int, str]) -> dict[str, object]:
    folder = path.parent
    existing = read_description(path)
    if existing.layout != NNUNET:
        raise UserError(f"{folder} is not a training set in nnU-Net's layout: choose another folder.")
    if existing.contrasts != contrasts:
        theirs = ", ".join(existing.contrasts)
        raise UserError(f"{folder} holds cases of {theirs}, and this one has {', '.join(contrasts)}.")
    stored: dict[str, object] = json.loads(path.read_bytes())
    if existing.regions and label_names.keys() <= existing.names.keys():
        return stored
    for value, name in label_names.items():
        if not _label_fits(value, name, existing):
            raise UserError(f"{folder} numbers its labels otherwise: label {value} there is not {name}.")
    return stored | {"labels": _labels_field({**existing.names, **label_names})}


def _label_fits(value: int, name: str, existing: SetDescription) -> bool:
    """Tell whether a set has this label already, or can take it on. A set of nested regions takes on none."""
    if existing.regions:
        return False
    if value in existing.names:
        return existing.names[value] == name
    return name not in existing.names.values()


def _labels_field(label_names: dict[int, str]) -> dict[str, int]:
    return {"background": 0} | {name: value for value, name in sorted(label_names.items())}


def _enclosing(first: Region, second: Region) -> Region:
    """Find the smallest region that holds both."""
    sides = zip(first, second, strict=True)
    return tuple(slice(min(one.start, other.start), max(one.stop, other.stop)) for one, other in sides)


def _cropped(volume: Volume, region: Region | None) -> Volume:
    if not region:
        return volume
    affine = volume.affine.copy()
    affine[:3, 3] = volume.to_world(np.array([part.start for part in region]))
    return replace(volume, voxels=volume.voxels[region], affine=affine, header=None)
