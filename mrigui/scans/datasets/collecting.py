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
from mrigui.scans.datasets.labelled_sets import read_description
from mrigui.scans.formats.names import is_clutter
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.intensity import finite_sample, nonzero_box
from mrigui.scans.measures.structures import structures
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Region


def add_to_training_set(folder: Path, scans: Mapping[str, Volume], labels: Volume, region: Region | None = None) -> str:
    """`scans` are by contrast, on the labels' grid. Returns the case's name, which says nothing of the patient.

    Where only a `region` was labelled, only that is saved: the rest would teach that nothing is there.
    """
    names = {structure.value: structure.name for structure in structures(labels)}
    description = _description(folder, tuple(scans), names)
    # One scan added twice gets one subject, and so stays on one side of a split.
    subject = hashlib.sha256(finite_sample(next(iter(scans.values())).voxels, 100_000).tobytes()).hexdigest()[:8]
    candidates = (f"sub-{subject}_{number:02}" for number in itertools.count(1))
    name = next(name for name in candidates if not (folder / "labelsTr" / f"{name}.nii.gz").exists())
    if region and labels.voxels.any():
        pairs = zip(region, nonzero_box(labels.voxels), strict=True)
        region = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs)
    write_json(folder / "dataset.json", description)
    for channel, scan in enumerate(scans.values()):
        write_nifti(_cropped(scan, region), folder / "imagesTr" / f"{name}_{channel:04}.nii.gz")
    write_nifti(_cropped(labels, region), folder / "labelsTr" / f"{name}.nii.gz")
    return name


def _description(folder: Path, contrasts: tuple[str, ...], names: dict[int, str]) -> dict[str, object]:
    path = folder / "dataset.json"
    count = {"numTraining": len(list(folder.glob("labelsTr/*.nii.gz"))) + 1}
    if not path.is_file():
        if folder.is_dir() and any(not is_clutter(child.name) for child in folder.iterdir()):
            raise UserError(f"{folder} is neither empty nor a training set in nnU-Net's layout: choose another folder.")
        fields = {"format_version": 1, "channel_names": dict(enumerate(contrasts)), "file_ending": ".nii.gz"}
        return fields | {"labels": {"background": 0} | {name: value for value, name in names.items()}} | count
    layout, its_contrasts, its_names, regions = read_description(path)
    if layout != "nnU-Net":
        raise UserError(f"{folder} is not a training set in nnU-Net's layout: choose another folder.")
    if its_contrasts != contrasts:
        raise UserError(f"{folder} holds cases of {', '.join(its_contrasts)}, and this one has {', '.join(contrasts)}.")
    stored: dict[str, object] = json.loads(path.read_bytes())
    if regions and names.keys() <= its_names.keys():
        return stored | count
    for value, name in names.items():
        if regions or its_names.get(value, name) != name or (value not in its_names and name in its_names.values()):
            raise UserError(f"{folder} numbers its labels otherwise: label {value} there is not {name}.")
    return (
        stored
        | {"labels": {"background": 0} | {name: value for value, name in sorted((its_names | names).items())}}
        | count
    )


def _cropped(volume: Volume, region: Region | None) -> Volume:
    if not region:
        return volume
    affine = volume.affine.copy()
    affine[:3, 3] = volume.to_world(np.array([part.start for part in region]))
    return replace(volume, voxels=volume.voxels[region], affine=affine, header=None)
