"""`mrigui info` and `mrigui convert`."""

from collections.abc import Iterable
from pathlib import Path

import nibabel as nib

from mrigui.files import refuse_overwrite, unused
from mrigui.scans.formats.nifti import sidecar_of, write_nifti
from mrigui.scans.kspace import AXES
from mrigui.scans.opening import open_scans
from mrigui.scans.volume import Volume
from mrigui.terminal.output import fail_on, print_json, say, warn


def tell_notes(volumes: Iterable[Volume]) -> None:
    for volume in volumes:
        for note in volume.notes:
            warn(f"{volume.name}: {note}")


def info(path: Path, as_json: bool) -> None:
    """Patients are numbered, not named, since this output often ends up in a log."""
    opened = open_scans([path])
    volumes = [(number, volume) for number, case in enumerate(opened.cases, 1) for volume in case.volumes]
    if as_json:
        print_json(
            {"volumes": [_facts(volume) | {"case": number} for number, volume in volumes], "problems": opened.problems}
        )
    else:
        for number, volume in volumes:
            whose = f"case {number}, " if len(opened.cases) > 1 else ""
            geometry = f"{volume.describe()}, {_axes(volume) or 'not oriented'}"
            say(f"{volume.name}: {whose}{volume.origin} {volume.kind}, {geometry}")
            if volume.raw:
                say(f"{volume.name}: k-space of {volume.raw.describe()}")
        tell_notes(volume for _, volume in volumes)
    fail_on(opened.problems)


def _axes(volume: Volume) -> str | None:
    return "".join(nib.aff2axcodes(volume.affine)) if volume.oriented else None


def _facts(volume: Volume) -> dict[str, object]:
    return {
        "name": volume.name,
        "kind": volume.kind,
        "origin": volume.origin,
        "shape": list(volume.shape),
        "frames": volume.frames,
        "dtype": str(volume.voxels.dtype),
        "spacing": volume.spacing.tolist() if volume.calibrated else None,
        "orientation": _axes(volume),
        "affine": volume.affine.tolist(),
        "acquisition": dict(volume.acquisition),
        "notes": list(volume.notes),
        "kspace": volume.raw
        and dict(zip(AXES, volume.raw.samples.shape, strict=True), acceleration=volume.raw.acceleration),
    }


def convert(path: Path, out: Path) -> None:
    opened = open_scans([path])
    targets: dict[str, Volume] = {}
    for volume in (volume for case in opened.cases for volume in case.volumes):
        targets[unused(volume.name, targets)] = volume
    sources = [source for case in opened.cases for source in case.sources]
    for name in targets:
        refuse_overwrite(out / f"{name}.nii.gz", sources)
        refuse_overwrite(sidecar_of(out / f"{name}.nii.gz"), sources)
    tell_notes(targets.values())
    if len(opened.cases) > 1:
        warn(f"{path} holds scans of {len(opened.cases)} patients, and the converted files do not say whose each is.")
    for name, volume in targets.items():
        write_nifti(volume, out / f"{name}.nii.gz", dict(volume.acquisition))
        say(out / f"{name}.nii.gz")
    fail_on(opened.problems)
