"""Reading the scans in a folder to train or test on: thin ones alone, thin/ beside thick/, or slices in hr/ and lr/."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry, one_for_each_name
from mrigui.scans.datasets.scan_sets import ScanSet, read_volumes
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.scans.intensity import filled
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import AxisOrder, has_thick_slices
from mrigui.scans.volume import Patient, Volume, not_a_magnitude, unplaced_affine
from mrigui.scans.voxels import Array
from mrigui.tasks.slices.geometry import blank_result, slice_order
from mrigui.tasks.slices.settings import FACTORS, Mode

LEAST_THIN_SLICES = 2 * FACTORS[-1]
"""Enough to simulate two thick slices at the largest factor."""
_THICK_MM = 2.0
_NUMBERED_SLICE = re.compile(r"(?:hr|lr)_(.+)_(\d+)", re.I)
_SPACING_RATIO_TOLERANCE = 0.2
_COUNT_RATIO_TOLERANCE = 1


@dataclass(frozen=True)
class ThinScan:
    """A scan with thin slices, and the thick ones that were measured in their place, if any were."""

    entry: Entry
    volume: Volume
    thick: Array | None = None
    """One slice for each two of `slices()`."""

    @property
    def order(self) -> AxisOrder:
        """The order of axes that puts the slices first. A scan with thick partners has them along its last."""
        return slice_order(self.volume, None if self.thick is None else 2, as_stored=True)

    def slices(self) -> Array:
        """Read the thin slices as (slice, row, column), with unknown voxels filled in."""
        return filled(self.order.view(self.volume.frame(0)))


def find_scans(folder: ScanSet, mode: Mode, progress: Progress) -> Iterator[ThinScan | str]:
    """Yield each scan in a folder, or a sentence on why a file is left out. Only fusing uses measured thick slices."""
    thin_folder = folder.part("thin", "hr")
    thick_folder = folder.part("thick", "lr")
    if not (thin_folder and thick_folder and mode == "fuse"):
        yield from _unpaired_scans(thin_folder or folder, mode, progress)
    elif all(_slice_name_of(entry) for entry in thick_folder.entries()):
        yield from _paired_slices(thin_folder, thick_folder, progress)
    else:
        yield from _paired_volumes(thin_folder, thick_folder, progress)


def _unpaired_scans(folder: ScanSet, mode: Mode, progress: Progress) -> Iterator[ThinScan | str]:
    for read in read_volumes(folder, progress):
        if isinstance(read, str):
            yield read
            continue
        entry, volume = read
        if reason := _why_not_thin(volume, mode):
            yield f"{volume.name} {reason}."
        else:
            yield ThinScan(entry, volume)


def _why_not_thin(scan: Volume, mode: Mode) -> str:
    """Say, to follow its name, why thick slices cannot be simulated from a scan; or nothing."""
    axis = slice_order(scan).axes[0]
    fewest = LEAST_THIN_SLICES if mode == "interpolate" else 2
    if has_thick_slices(scan) and scan.spacing[axis] >= _THICK_MM:
        return f"has thick slices itself ({scan.spacing[axis]:.3g} mm)"
    if scan.shape[axis] < fewest:
        return f"has under {fewest} slices"
    if reason := not_a_magnitude(scan, "reslicing"):
        return reason
    if not (scan.frame(0) > 0).any():
        return "has no voxel above zero"
    return ""


def _paired_volumes(thin_folder: ScanSet, thick_folder: ScanSet, progress: Progress) -> Iterator[ThinScan | str]:
    """Pair the scans of two folders by their file names."""
    unpaired_thick, second_partners = one_for_each_name(thick_folder.entries(), "thick scan")
    yield from second_partners
    for read in read_volumes(thin_folder, progress):
        if isinstance(read, str):
            yield read
            continue
        entry, thin = read
        partner = unpaired_thick.pop(entry.name, None)
        if not partner:
            yield f"{entry.name} has no partner in {thick_folder.name}."
            continue
        try:
            yield _pair(entry, thin, partner.read()[0])
        except UserError as error:
            yield str(error)
    for name in unpaired_thick:
        yield f"{name} has no partner in {thin_folder.name}."


def _pair(entry: Entry, thin: Volume, thick: Volume) -> ThinScan:
    """Bring a thin scan onto the halves of a thick scan's slices, and keep the slices that it covers.

    Scans that do not say where they lie are taken to start at the same face.
    """
    if reason := not_a_magnitude(thin, "reslicing") or not_a_magnitude(thick, "reslicing"):
        raise UserError(f"{thin.name} {reason}.")
    are_placed = thin.oriented and thick.oriented
    if are_placed:
        thin_per_thick = np.linalg.norm(np.linalg.solve(thin.affine[:3, :3], thick.affine[:3, :3]), axis=0)
        tolerance = _SPACING_RATIO_TOLERANCE
    else:
        thin_per_thick = np.divide(thin.shape, thick.shape)
        tolerance = _COUNT_RATIO_TOLERANCE
    axis = int(thin_per_thick.argmax())
    halves = blank_result(thick, thin.name, axis, step=0.5)
    voxels = filled(thin.frame(0))
    if are_placed:
        voxels = onto_grid(voxels, thin.affine, halves)
    else:
        voxels = voxels.swapaxes(0, axis)[: halves.shape[axis]].swapaxes(0, axis)
    if abs(thin_per_thick[axis] - 2) > tolerance or voxels.shape != halves.shape or not (voxels > 0).any():
        raise UserError(
            f"{thin.name}: its thick scan ({thick.describe()}) does not cover pairs of its slices ({thin.describe()})."
        )

    order = slice_order(halves, axis, as_stored=True)
    thin_slices = order.view(voxels)
    thick_slices = replace(order, stored_shape=thick.shape).view(filled(thick.frame(0)))
    covered = np.reshape(thin_slices.any(axis=(1, 2)), (-1, 2)).all(axis=1)
    return _of_slices(entry, thin.name, thin.patient, thin_slices[covered.repeat(2)], thick_slices[covered])


class _SliceName(NamedTuple):
    """The parts of a name such as `hr_mouse_12`."""

    scan: str
    number: int


class _SliceFiles(NamedTuple):
    """The files of two thin slices and of their thick one."""

    first_thin: Entry
    second_thin: Entry
    thick: Entry


def _slice_name_of(entry: Entry) -> _SliceName | None:
    match = _NUMBERED_SLICE.fullmatch(Path(entry.name).name)
    return _SliceName(match[1], int(match[2])) if match else None


def _paired_slices(thin_folder: ScanSet, thick_folder: ScanSet, progress: Progress) -> Iterator[ThinScan | str]:
    """Pair each `lr_NAME_k` with `hr_NAME_2k` and `hr_NAME_2k+1`, and make one scan of each name."""
    unpaired_thin = {_slice_name_of(entry) or entry.name: entry for entry in thin_folder.entries()}
    files_by_scan: dict[str, list[_SliceFiles]] = {}
    for entry in thick_folder.entries():
        name = _slice_name_of(entry)
        assert name is not None  # or the folder would have been read as volumes
        first = _SliceName(name.scan, 2 * name.number)
        second = _SliceName(name.scan, 2 * name.number + 1)
        if missing := [wanted for wanted in (first, second) if wanted not in unpaired_thin]:
            yield f"{entry.name} has no hr_{name.scan}_{missing[0].number} to pair with."
        else:
            files = _SliceFiles(unpaired_thin.pop(first), unpaired_thin.pop(second), entry)
            files_by_scan.setdefault(name.scan, []).append(files)
    for entry in unpaired_thin.values():
        yield f"{entry.name} belongs to no whole pair."
    for scan, all_files in files_by_scan.items():
        progress(f"Reading {scan}")
        yield from _read_scan(scan, all_files)


def _read_scan(name: str, all_files: list[_SliceFiles]) -> Iterator[ThinScan | str]:
    """Yield a sentence on each pair that is left out, and then the scan that the others make up."""
    pairs: list[list[Array]] = []
    for files in all_files:
        try:
            images = [_read_slices(entry) for entry in files]
        except UserError as error:
            yield str(error)
            continue
        first_image = pairs[0][0] if pairs else images[0]
        if all(image.shape == (1, *first_image.shape[1:]) for image in images):
            pairs.append(images)
        else:
            yield f"{files.thick.name} and its thin slices are not 2D arrays of their scan's one size."
    if pairs:
        stack: Array = np.array(pairs)[:, :, 0]  # (pair, file, row, column)
        yield _of_slices(Entry(name, ()), name, Patient(), thin=np.concatenate(stack[:, :2]), thick=stack[:, 2])


def _read_slices(entry: Entry) -> Array:
    volume = entry.read()[0]
    return slice_order(volume, as_stored=True).view(filled(volume.frame(0)))


def _of_slices(entry: Entry, name: str, patient: Patient, thin: Array, thick: Array) -> ThinScan:
    """Wrap (slice, row, column) in a volume with no geometry, laid out so that `ThinScan.slices` gives it back."""
    voxels = thin.T[::-1]
    volume = Volume(voxels, unplaced_affine(voxels.shape), name, patient=patient, calibrated=False)
    return ThinScan(entry, volume, thick)
