"""Complex arrays with no header: whether they are k-space at all, and which axis is which."""

import itertools
from collections.abc import Mapping

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.kspace import Axes, KSpace, central_part, coil_images, finite_samples
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.scans.zero_filled import axes_note, zero_filled_volume

_Plane = tuple[int, int]
"""The readout axis and the phase axis."""

_OTHER_ROLES = ("coil", "slice", "frame")
_LEAST_SIDE = 8
_SAMPLE_VALUES = 4_000_000
_CORNER_OFFSET = 0.45
"""A peak that is more than this share of an axis away from its middle lies at its end."""
_COARSE_SIDE = 24
_LEAST_COIL_SCATTER = 0.15

# Limits on an axis's spread ratio: how widely the energy is spread along it, over the same in its Fourier transform.
_PEAKED = 0.3  # under this, the axis is surely one of k-space
_FLAT = 0.7  # over this, it shows no sign of being one
_SPREAD = 2.0  # over this, it is an axis of an image


def bare_volume(array: Array, source: object, named: Mapping[int, str] | None = None) -> Volume | None:
    """Read a complex array as k-space. Returns None if it is a complex image.

    `named` has the axes whose role the format fixes. Given that, any other axis outside the plane holds slices.
    Without it, the roles are guessed.
    """
    if array.ndim > len(_OTHER_ROLES) + 2:
        array = array.squeeze()
    array, notes = finite_samples(array)
    unnamed_axes = [axis for axis in range(array.ndim) if named is None or axis not in named]
    plane = _plane_of(array, source, unnamed_axes)
    if plane is None:
        return None
    if all(_peak_offset(array, axis) > _CORNER_OFFSET * array.shape[axis] for axis in plane):
        array = np.fft.fftshift(array, plane)
        notes.append("Its k-space has the zero frequency in the corners, and was centred.")
    other_axes = [axis for axis in range(array.ndim) if axis not in plane]
    if len(other_axes) > len(_OTHER_ROLES):
        raise UserError(
            f"{source} has {array.ndim} axes, and k-space has at most five: frame, slice, coil and two more."
        )
    if named is not None:
        raw = KSpace(array, _reading(array.ndim, plane, _with_slice_axis(named, other_axes, source)))
    else:
        long_axes = [axis for axis in other_axes if array.shape[axis] > 1]
        raw = _with_guessed_axes(array, plane, long_axes)
        if long_axes:
            notes.append(axes_note(raw))
    return zero_filled_volume(raw).noting(*notes)


def _with_slice_axis(named: Mapping[int, str], other_axes: list[int], source: object) -> dict[int, str]:
    """The roles that the format fixes, with `slice` for the axis that it leaves open."""
    roles = {axis: named.get(axis, "slice") for axis in other_axes}
    if list(roles.values()).count("slice") > 1:
        raise UserError(f"{source} has slices along two axes.")
    return roles


def _with_guessed_axes(array: Array, plane: _Plane, long_axes: list[int]) -> KSpace:
    """The k-space with every way to read its axes, which is settled if only one of them fits the data."""
    possible_roles = _OTHER_ROLES[: max(2, len(long_axes))]
    readings = []
    for roles in itertools.permutations(possible_roles, len(long_axes)):
        readings.append(_reading(array.ndim, plane, dict(zip(long_axes, roles, strict=True))))
    coil_like = [axis for axis in long_axes if _is_lit_from_all_sides(array, axis, plane)]
    fitting = readings
    if len(coil_like) == 1:
        fitting = [reading for reading in readings if reading[coil_like[0]] == "coil"]
    return KSpace(array, fitting[0], tuple(readings), settled=len(fitting) == 1)


def _reading(axis_count: int, plane: _Plane, roles: Mapping[int, str]) -> Axes:
    """The name of every axis. Those with no role, which have length 1, take the names that are left."""
    known = {plane[0]: "readout", plane[1]: "phase", **roles}
    spare = (role for role in _OTHER_ROLES if role not in known.values())
    return tuple(known.get(axis) or next(spare) for axis in range(axis_count))


def _plane_of(array: Array, source: object, candidates: list[int]) -> _Plane | None:
    """The two axes among the candidates that are k-space, or None for an image.

    Along an axis of k-space, the energy is far more concentrated than in its transform.
    """
    ratios = {axis: _spread_ratio(array, axis) for axis in candidates if array.shape[axis] >= _LEAST_SIDE}
    if len(ratios) < 2:
        return None

    def rank(axis: int) -> tuple[bool, float]:
        """The most peaked axes come first, and then the flat ones, the longest first."""
        is_flat = ratios[axis] > _FLAT
        return is_flat, -array.shape[axis] if is_flat else ratios[axis]

    ranked = sorted(ratios, key=rank)
    peaked_count = sum(ratio < _PEAKED for ratio in ratios.values())
    spread_count = sum(ratio > _SPREAD for ratio in ratios.values())
    if not peaked_count and spread_count >= 2:
        return None
    centred_count = sum(ratios[axis] < _FLAT and _peak_offset(array, axis) <= 1 for axis in ranked)
    if centred_count > 2 and peaked_count > 2:
        raise UserError(f"{source} is 3D-encoded k-space, which is read only from ISMRMRD and Siemens files.")
    if peaked_count and ratios[ranked[1]] > _FLAT:
        raise UserError(
            f"{source} is k-space along one axis only, so it is non-Cartesian (such as radial) or half transformed, "
            "and only plain Cartesian data can be reconstructed."
        )
    return min(ranked[:2]), max(ranked[:2])


def _lines_along(array: Array, axis: int) -> Array:
    """The strongest lines along an axis, as rows, scaled so that their squares neither overflow nor vanish."""
    lines = np.moveaxis(array, axis, -1)
    strengths = np.abs(lines).max(axis=-1)
    count = max(1, _SAMPLE_VALUES // array.shape[axis])
    strongest = np.argsort(strengths, axis=None)[-count:]
    return np.asarray(lines[np.unravel_index(strongest, strengths.shape)] / (strengths.max() or 1))


def _spread_ratio(array: Array, axis: int) -> float:
    lines = _lines_along(array, axis)
    return _spread(lines) / _spread(np.fft.fft(lines))


def _spread(lines: Array) -> float:
    """About how many samples along the lines hold their energy E: (sum of E)² / (sum of E²)."""
    energy = (np.abs(lines) ** 2).sum(0, dtype=float) + 1e-30
    return float(energy.sum() ** 2 / (energy**2).sum())


def _peak_offset(array: Array, axis: int) -> int:
    """How many samples lie between the middle of an axis and the peak of the energy along it."""
    energy = (np.abs(_lines_along(array, axis)) ** 2).sum(0)
    return abs(int(energy.argmax() - array.shape[axis] // 2))


def _is_lit_from_all_sides(array: Array, axis: int, plane: _Plane) -> bool:
    """Whether the images along an axis are each brightest on another side, as those of coils are.

    Coils surround the patient, so their images' centres of energy scatter in both directions. Those of slices do not.
    """
    moved = np.moveaxis(array, (axis, *plane), (0, -2, -1))
    rows, columns = (central_part(size, min(size, _COARSE_SIDE)) for size in moved.shape[-2:])
    coarse = moved[..., rows, columns]
    energy = np.abs(coil_images(coarse / (np.abs(coarse).max() or 1))) ** 2 + 1e-20
    # Sum over the remaining axes, which leaves (image, pixel).
    image_count = len(energy)
    energy = energy.reshape(image_count, -1, *energy.shape[-2:]).sum(1).reshape(image_count, -1)
    pixels = np.indices(coarse.shape[-2:]).reshape(2, -1)
    centres = pixels @ (energy / energy.sum(1, keepdims=True)).T
    scatter = np.cov(centres, aweights=energy.sum(1), ddof=0)
    extent = np.cov(pixels, aweights=energy.sum(0), ddof=0)
    least_scatter = np.linalg.eigvalsh(scatter)[0]
    return bool(least_scatter > _LEAST_COIL_SCATTER**2 * np.trace(extent) / 2)
