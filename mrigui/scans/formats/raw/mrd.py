"""Reading ISMRMRD: sorting lines into k-space, whitening their noise, and placing the slices."""

from dataclasses import replace

import numpy as np

from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.raw.mrd_centre import places_of, reference_places
from mrigui.scans.formats.raw.mrd_layout import Layout, layout_of
from mrigui.scans.formats.raw.mrd_lines import Lines, Places
from mrigui.scans.formats.raw.mrd_scan import Scan, scan_in
from mrigui.scans.formats.raw.mrd_slab import Slab
from mrigui.scans.formats.raw.sequence import with_parameters
from mrigui.scans.kspace import KSpace, finite_samples, without_readout_oversampling
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume, unplaced_affine
from mrigui.scans.voxels import Array
from mrigui.scans.zero_filled import zero_filled_volume

_LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])
_TOLERANCE_MM = 0.1
_SAME_DIRECTION = 1e-3
_UNEVEN = "Its slices are not one even, parallel stack, so only the first is in its true place."
_SLAB = "It is 3D-encoded: each of its k-space slices is the plane of partitions and lines at one readout position."
_LEAST_DETERMINANT = 0.5
"""Three directions at right angles have a determinant of 1 or −1, and unset ones have 0."""


def read_mrd(acquisitions: Lines, xml: Array | bytes, source: object) -> Volume:
    """Read ISMRMRD acquisitions and their header, as whitened k-space without readout oversampling."""
    scan = scan_in(acquisitions, xml, source)
    places = places_of(scan.image, scan.header)
    layout = layout_of(scan.image, scan.header)
    read = _read_slab if scan.image.is_3d else _read_slices
    volume = with_parameters(
        scan.header.describing(read(scan, places, layout, source)), scan.header, layout.frame_counters
    )
    return volume.noting(*scan.notes, *places.notes, *layout.notes)


def _read_slices(scan: Scan, places: Places, layout: Layout, source: object) -> Volume:
    """A 2D scan, at its place."""
    matrix, crop = _matrix_and_crop(scan, places)
    coils = int(scan.image.heads["active_channels"][0])
    shape = (int(layout.frames.max()) + 1, len(layout.slice_heads), coils, *matrix)
    check_shape(shape, source)
    kspace, sample_notes = finite_samples(scan.image.to_kspace(places, layout.frames, layout.slice_heads, shape))
    calibration = _calibration(scan, layout.slice_heads, shape)

    whitening = _whitening(scan.noise, coils)
    raw = KSpace(
        _prepared(kspace, whitening, crop[0]),
        crop=crop,
        calibration=None if calibration is None else _prepared(calibration, whitening, crop[0])[0],
    )
    return _placed(zero_filled_volume(raw, scan.header.spacing(matrix)), layout.slice_heads).noting(*sample_notes)


def _read_slab(scan: Scan, places: Places, layout: Layout, source: object) -> Volume:
    """A 3D scan, at its place. Each readout position is a slice of its `KSpace`, with the partitions as its rows."""
    header = scan.header
    matrix, crop = _matrix_and_crop(scan, places)
    partitions = _size_to_hold(int(header.encoded_matrix[2]), places.partitions.min(), places.partitions.max() + 1)
    coils = int(scan.image.heads["active_channels"][0])
    check_shape((int(layout.frames.max()) + 1, crop[0], coils, partitions, matrix[1]), source)
    slab = Slab((*matrix, partitions), crop[0], _whitening(scan.noise, coils))
    planes, sample_notes = slab.planes(scan.image, places, layout.frames)
    calibration = None
    if reference := scan.reference:
        one_frame = np.zeros_like(reference.rows)
        [calibration], _ = slab.planes(reference, reference_places(reference, scan.reference_header), one_frame)

    kept_partitions = max(1, round(partitions * header.slab_share_kept))
    order = AxisOrder((0, 2, 1), (False,) * 3, (*crop, kept_partitions))
    raw = KSpace(planes, crop=(kept_partitions, crop[1]), calibration=calibration, order=order)
    spacing = header.spacing(matrix) if header.slab_mm > 0 else None
    if spacing is not None:
        spacing[2] = header.slab_mm / partitions
    volume = _placed(zero_filled_volume(raw, spacing), layout.slice_heads)
    return volume.noting(_SLAB, *sample_notes)


def _matrix_and_crop(scan: Scan, places: Places) -> tuple[tuple[int, int], tuple[int, int]]:
    """The size of k-space along readout and phase, and how much of its image to keep."""
    encoded = scan.header.encoded_matrix[:2].astype(int)
    matrix = (
        _size_to_hold(encoded[0], places.starts.min(), places.ends.max()),
        _size_to_hold(encoded[1], places.steps.min(), places.steps.max() + 1),
    )
    return matrix, scan.header.crop(matrix, grown=np.divide(matrix, np.maximum(encoded, 1)))


def _size_to_hold(size: int, start: int, end: int) -> int:
    """The length of an axis that holds the samples from `start` to `end`, which are counted from its centre.

    That is the header's `size` if they fit. With partial Fourier, some headers give only the lines that were measured.
    """
    if -(size // 2) <= start and end <= size - size // 2:
        return int(size)
    return int(max(size, 2 * max(-start, end)))


def _calibration(scan: Scan, slice_heads: Array, shape: tuple[int, ...]) -> Array | None:
    """The separate calibration scan, as one frame of a k-space of this shape. None if the file has no such scan."""
    if not scan.reference:
        return None
    places = reference_places(scan.reference, scan.reference_header)
    frames = np.zeros_like(scan.reference.rows)
    kspace, _ = finite_samples(scan.reference.to_kspace(places, frames, slice_heads, (1, *shape[1:])))
    return kspace


def _whitening(noise_lines: Lines, coils: int) -> Array:
    """The (coil, coil) matrix that makes the coils' noise independent, and keeps its mean power.

    The covariance is shrunk towards a white one by its own sampling error, or a short noise scan would add shading.
    """
    usable = noise_lines.where(noise_lines.heads["active_channels"] == coils)
    if not usable:
        return np.eye(coils)
    noise, _ = finite_samples(np.hstack(list(usable.samples())))
    sample_count = noise.shape[1]
    covariance = noise.astype(complex) @ noise.conj().T
    power = np.trace(covariance).real / coils
    if not power:
        return np.eye(coils)
    departure = covariance / power - np.eye(coils)
    trust = max(0.0, 1 - coils**2 / (sample_count * np.linalg.norm(departure) ** 2 + 1e-12))
    values, vectors = np.linalg.eigh(np.eye(coils) + trust * departure)
    return np.asarray(vectors / np.sqrt(values) @ vectors.conj().T)


def _prepared(kspace: Array, whitening: Array, readout: int) -> Array:
    """The k-space with `readout` samples in each line and with its coils whitened, worked out slice by slice."""
    prepared = np.empty((*kspace.shape[:3], readout, kspace.shape[4]), np.complex64)
    for index in np.ndindex(kspace.shape[:2]):
        coils = kspace[index]
        if readout != kspace.shape[3]:
            coils = without_readout_oversampling(coils, readout)
        prepared[index] = np.tensordot(whitening.astype(np.complex64), coils, 1)
    return prepared


def _placed(volume: Volume, slice_heads: Array) -> Volume:
    """The volume at the place that its slices' headers give it, if they give one.

    A slice's or a slab's position is that of the voxel at the centre of its field of view.
    """
    directions = np.stack([slice_heads[name] * _LPS_TO_RAS for name in ("read_dir", "phase_dir", "slice_dir")], -1)
    if not volume.calibrated:
        return volume
    positions = slice_heads["position"] * _LPS_TO_RAS
    if not abs(np.linalg.det(directions[0])) > _LEAST_DETERMINANT:
        return _spaced(volume, positions)
    affine = np.eye(4)
    affine[:3, :3] = directions[0] * volume.spacing
    first_to_last = positions[-1] - positions[0]
    if abs(first_to_last @ directions[0, :, 2]) > _TOLERANCE_MM:
        affine[:3, 2] = first_to_last / (len(positions) - 1)
    partitions = volume.shape[2] // len(positions)
    affine[:3, 3] = positions[0] - affine[:3, :3] @ (np.array([*volume.shape[:2], partitions]) // 2)
    even_positions = positions[0] + np.outer(range(len(positions)), affine[:3, 2])
    is_even = np.allclose(positions, even_positions, rtol=0, atol=_TOLERANCE_MM)
    is_parallel = np.allclose(directions, directions[0], atol=_SAME_DIRECTION)
    placed = replace(volume, affine=affine, oriented=True, notes=())
    if is_even and is_parallel:
        return placed
    return placed.noting(_UNEVEN)


def _spaced(volume: Volume, positions: Array) -> Volume:
    """A volume with no orientation, with its slices as far apart as their positions are, if those differ."""
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if not (gaps > _TOLERANCE_MM).any():
        return volume
    spacing = np.append(volume.spacing[:2], gaps.mean())
    spaced = replace(volume, affine=unplaced_affine(volume.shape, spacing))
    return spaced if np.ptp(gaps) <= _TOLERANCE_MM else spaced.noting(_UNEVEN)
