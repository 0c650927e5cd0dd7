"""ISMRMRD acquisitions: sorting lines into k-space, whitening their noise, and placing the slices."""

from dataclasses import dataclass, replace

import h5py
import numpy as np

from mrigui.errors import UserError
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.raw.header import Header
from mrigui.scans.kspace import KSpace, finite_samples, without_readout_oversampling
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.scans.zero_filled import zero_filled_volume

# ISMRMRD counts its flags from 1.
_NOISE, _CALIBRATION, _CALIBRATION_AND_IMAGE, _REVERSED = 19, 20, 21, 22
_NAVIGATORS_AND_CORRECTIONS = (23, 24, 26, 27, 28, 29, 30, 31)
_FRAME_COUNTERS = ("set", "repetition", "phase", "contrast")
_LINES_AT_ONCE, _LEAST_BYTES_A_LINE = 1024, 16
_LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])
_TOLERANCE_MM = 0.1


def _flagged(heads: Array, *flags: int) -> Array:
    return np.asarray(heads["flags"] & np.uint64(sum(1 << flag - 1 for flag in flags)) > 0)


@dataclass(frozen=True)
class _Lines:
    """Some of a file's acquisitions."""

    dataset: h5py.Dataset
    rows: Array
    heads: Array

    def where(self, chosen: Array) -> "_Lines":
        return _Lines(self.dataset, self.rows[chosen], self.heads[chosen])

    def samples(self, part: slice = slice(None)) -> list[Array]:
        """Each as (coil, sample), without what is marked to be discarded."""
        lines = []
        for head, values in zip(self.heads[part], self.dataset.fields("data")[self.rows[part]], strict=True):
            line = values.view(np.complex64).reshape(head["active_channels"], head["number_of_samples"])
            line = line[:, head["discard_pre"] : line.shape[1] - int(head["discard_post"])]
            lines.append(line[:, ::-1] if _flagged(head, _REVERSED) else line)
        return lines

    def places(self, header: Header, matrix: Array) -> tuple[Array, Array, Array]:
        """Each line's first sample, its end and its phase step, counted from the centre of k-space."""
        before, after = self.heads["discard_pre"].astype(int), self.heads["discard_post"].astype(int)
        count, centres = self.heads["number_of_samples"].astype(int), self.heads["center_sample"].astype(int)
        length, steps = count - before - after, self.heads["idx"]["kspace_encode_step_1"].astype(int)
        # A centre that is unset, or that is a sample off in a whole line, would only widen the matrix.
        whole = (centres == 0) | ((length == matrix[0]) & (np.abs(centres - before - length // 2) <= 1))
        first = np.where(whole, -(length // 2), before - centres)
        centre = header.centre_line or matrix[1] // 2
        if abs(centre - matrix[1] // 2) <= 1 and np.ptp(steps) + 1 == matrix[1]:
            centre = steps.min() + matrix[1] // 2
        return first, first + length, steps - centre


def read_mrd(group: h5py.Group, source: object) -> Volume:
    if len(group["data"]) * _LEAST_BYTES_A_LINE > group.file.id.get_filesize():
        raise ValueError("it claims more acquisitions than it has room for")
    heads = group["data"].fields("head")[()]
    every = _Lines(group["data"], np.arange(len(heads)), heads)
    scans = every.where(~_flagged(heads, _NOISE, *_NAVIGATORS_AND_CORRECTIONS))
    calibrating = _flagged(scans.heads, _CALIBRATION) & ~_flagged(scans.heads, _CALIBRATION_AND_IMAGE)
    if calibrating.all():
        raise UserError(f"{source} holds no image lines, only noise or calibration scans.")
    spaces = scans.heads["encoding_space_ref"]
    header = Header.parse(group["xml"][()], space := int(np.bincount(spaces[~calibrating]).argmax()))
    header.refuse_unsupported(source, np.ptp(scans.heads["idx"]["kspace_encode_step_2"][spaces == space]) > 0)
    apart = calibrating & (header.calibrates_separately | (spaces != space))
    lines, reference = scans.where(~apart & (spaces == space)), scans.where(apart)
    notes = ["Only its largest encoding space is read."] if (~calibrating & (spaces != space)).any() else []

    encoded = header.sizes("encodedSpace/matrixSize")[:2].astype(int)
    first, end, steps = places = lines.places(header, encoded)
    matrix = tuple(map(_size_to_hold, encoded, (first.min(), steps.min()), (end.max(), steps.max() + 1)))
    slices = _slices_in_order(lines.heads)
    frames = np.unique(
        np.stack([lines.heads["idx"][name] for name in _FRAME_COUNTERS], 1), axis=0, return_inverse=True
    )[1]
    shape = (int(frames.max()) + 1, len(slices), int(lines.heads["active_channels"].max()), *matrix)
    check_shape(shape, source)
    kspace, bad = finite_samples(_sorted(lines, places, frames.ravel(), slices["idx"]["slice"], shape))
    calibration = None
    if len(reference.rows):
        own = Header.parse(group["xml"][()], int(reference.heads["encoding_space_ref"][0]))
        places = reference.places(own, own.sizes("encodedSpace/matrixSize").astype(int))
        found = _sorted(reference, places, np.zeros_like(reference.rows), slices["idx"]["slice"], (1, *shape[1:]))
        calibration = finite_samples(found)[0]

    noise = every.where(_flagged(heads, _NOISE) & (heads["active_channels"] == shape[2]))
    whitening = _whitening(finite_samples(np.hstack(noise.samples()))[0]) if len(noise.rows) else np.eye(shape[2])
    crop = header.crop(matrix, np.divide(matrix, np.maximum(encoded, 1)))
    raw = KSpace(
        _prepared(kspace, whitening, crop[0]),
        crop=crop,
        calibration=None if calibration is None else _prepared(calibration, whitening, crop[0])[0],
    )
    return _placed(header.describing(zero_filled_volume(raw, header.spacing(matrix))), slices).noting(*notes, *bad)


def _size_to_hold(size: int, low: int, end: int) -> int:
    """With partial Fourier, some headers give the lines that were measured, not the whole matrix."""
    return int(size if -(size // 2) <= low and end <= size - size // 2 else max(size, 2 * max(-low, end)))


def _slices_in_order(heads: Array) -> Array:
    """One head of each slice. Scanners number slices in the order of measuring, which is often interleaved."""
    slices = heads[np.unique(heads["idx"]["slice"], return_index=True)[1]]
    return np.asarray(slices[np.argsort(slices["position"] @ slices["slice_dir"][0], kind="stable")])


def _sorted(lines: _Lines, places: tuple[Array, ...], frames: Array, slices: Array, shape: tuple[int, ...]) -> Array:
    """As (frame, slice, coil, readout, phase), with the mean of what was measured more than once."""
    kspace, counts = np.zeros(shape, np.complex64), np.zeros((*shape[:2], 1, *shape[3:]), np.float32)
    slice_at = {number: index for index, number in enumerate(slices)}
    firsts, ends, steps = places[0] + shape[3] // 2, places[1] + shape[3] // 2, places[2] + shape[4] // 2
    for start in range(0, len(lines.rows), _LINES_AT_ONCE):
        for row, line in enumerate(lines.samples(slice(start, start + _LINES_AT_ONCE)), start):
            index = slice_at.get(lines.heads[row]["idx"]["slice"])
            if index is not None and 0 <= steps[row] < shape[4]:
                low, high = max(0, firsts[row]), min(shape[3], ends[row])
                kspace[frames[row], index, :, low:high, steps[row]] += line[:, low - firsts[row] : high - firsts[row]]
                counts[frames[row], index, :, low:high, steps[row]] += 1
    kspace /= np.maximum(counts, 1)
    return kspace


def _whitening(noise: Array) -> Array:
    """The mixing that makes the coils' noise independent, and keeps its mean power.

    The covariance is shrunk towards a white one by its own sampling error, or a short noise scan would add shading.
    """
    coils, count = noise.shape
    covariance = noise.astype(complex) @ noise.conj().T
    if not (power := np.trace(covariance).real / coils):
        return np.eye(coils)
    departure = covariance / power - np.eye(coils)
    trust = max(0.0, 1 - coils**2 / (count * np.linalg.norm(departure) ** 2 + 1e-12))
    values, vectors = np.linalg.eigh(np.eye(coils) + trust * departure)
    return np.asarray(vectors / np.sqrt(values) @ vectors.conj().T)


def _prepared(kspace: Array, whitening: Array, readout: int) -> Array:
    prepared = np.empty((*kspace.shape[:3], readout, kspace.shape[4]), np.complex64)
    for index in np.ndindex(kspace.shape[:2]):
        coils = kspace[index] if readout == kspace.shape[3] else without_readout_oversampling(kspace[index], readout)
        prepared[index] = np.tensordot(whitening.astype(np.complex64), coils, 1)
    return prepared


def _placed(volume: Volume, slices: Array) -> Volume:
    """A slice's position is that of the voxel at the centre of its field of view."""
    directions = np.stack([slices[name] * _LPS_TO_RAS for name in ("read_dir", "phase_dir", "slice_dir")], -1)
    if not volume.calibrated or not abs(np.linalg.det(directions[0])) > 0.5:
        return volume
    positions, affine = slices["position"] * _LPS_TO_RAS, np.eye(4)
    affine[:3, :3] = directions[0] * volume.spacing
    if abs((positions[-1] - positions[0]) @ directions[0, :, 2]) > _TOLERANCE_MM:
        affine[:3, 2] = (positions[-1] - positions[0]) / (len(positions) - 1)
    affine[:3, 3] = positions[0] - affine[:3, :2] @ (np.array(volume.shape[:2]) // 2)
    even = np.allclose(positions, positions[0] + np.outer(range(len(slices)), affine[:3, 2]), 0, _TOLERANCE_MM)
    stacked = even and np.allclose(directions, directions[0], atol=1e-3)
    notes = () if stacked else ("Its slices are not one even, parallel stack, so only the first is in its true place.",)
    return replace(volume, affine=affine, oriented=True, notes=notes)
