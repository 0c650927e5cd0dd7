"""`mrigui info` and `mrigui convert`."""

from collections.abc import Iterable
from pathlib import Path

import nibabel as nib

from mrigui.files import refuse_overwrite, unused
from mrigui.scans.case import Case
from mrigui.scans.formats.bids.gradients import gradient_files_beside
from mrigui.scans.formats.bids.sidecar import sidecar_of
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.kspace import AXES
from mrigui.scans.opening import open_scans
from mrigui.scans.volume import Volume
from mrigui.terminal.output import fail_on, print_json, say, warn


def info(path: Path, as_json: bool) -> None:
    """Print what is in a file or folder. Patients are numbered, not named, since this often ends up in a log."""
    opened = open_scans([path])
    numbered = [(number, volume) for number, case in enumerate(opened.cases, 1) for volume in case.volumes]
    if as_json:
        facts = [_facts(volume) | {"case": number} for number, volume in numbered]
        print_json({"volumes": facts, "problems": opened.problems})
    else:
        for number, volume in numbered:
            _describe(volume, whose=f"case {number}, " if len(opened.cases) > 1 else "")
        _tell_notes(volume for _, volume in numbered)
    fail_on(opened.problems)


def convert(path: Path, out: Path) -> None:
    """Write every volume as NIfTI with a BIDS sidecar. Nothing is written if that would overwrite an input."""
    opened = open_scans([path])
    targets = _targets(opened.cases, out)
    sources = [source for case in opened.cases for source in case.sources]
    for target in targets:
        for file in (target, sidecar_of(target), *gradient_files_beside(target)):
            refuse_overwrite(file, sources)
    _tell_notes(targets.values())
    if len(opened.cases) > 1:
        warn(f"{path} holds scans of {len(opened.cases)} patients, and the converted files do not say whose each is.")
    for target, volume in targets.items():
        write_nifti(volume, target, dict(volume.acquisition))
        say(target)
    fail_on(opened.problems)


def _targets(cases: Iterable[Case], out: Path) -> dict[Path, Volume]:
    """Each volume by the file that it is written to."""
    by_name: dict[str, Volume] = {}
    for case in cases:
        for volume in case.volumes:
            by_name[unused(volume.name, by_name)] = volume
    return {out / f"{name}.nii.gz": volume for name, volume in by_name.items()}


def _tell_notes(volumes: Iterable[Volume]) -> None:
    for volume in volumes:
        for note in volume.notes:
            warn(f"{volume.name}: {note}")


def _describe(volume: Volume, whose: str) -> None:
    geometry = f"{volume.describe()}, {_axis_codes(volume) or 'not oriented'}"
    say(f"{volume.name}: {whose}{volume.origin} {volume.kind}, {geometry}")
    if volume.raw:
        say(f"{volume.name}: k-space of {volume.raw.describe()}")


def _axis_codes(volume: Volume) -> str | None:
    """Where the voxel axes point, such as `RAS`, if the file says so."""
    return "".join(nib.aff2axcodes(volume.affine)) if volume.oriented else None


def _facts(volume: Volume) -> dict[str, object]:
    """A volume's entry in `info --json`."""
    kspace = None
    if volume.raw:
        sizes = zip(AXES, volume.raw.samples.shape, strict=True)
        kspace = dict(sizes, acceleration=volume.raw.acceleration)
    return {
        "name": volume.name,
        "kind": volume.kind,
        "origin": volume.origin,
        "shape": list(volume.shape),
        "frames": volume.frames,
        "dtype": str(volume.voxels.dtype),
        "spacing": volume.spacing.tolist() if volume.calibrated else None,
        "orientation": _axis_codes(volume),
        "affine": volume.affine.tolist(),
        "acquisition": dict(volume.acquisition),
        "b_values": list(volume.gradients.b_values) if volume.gradients else None,
        "frame_seconds": volume.frame_seconds,
        "notes": list(volume.notes),
        "kspace": kspace,
    }
