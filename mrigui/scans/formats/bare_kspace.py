"""Complex arrays with no header: whether they are k-space at all, and which axis is which."""

import itertools
from collections.abc import Mapping

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.kspace import KSpace, central_part, coil_images, finite_samples
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.scans.zero_filled import axes_note, zero_filled_volume

_OTHER_AXES = ("coil", "slice", "frame")
_LEAST_SIDE = 8
_PEAKED, _FLAT, _SPREAD = 0.3, 0.7, 2.0
_SAMPLE_VALUES = 4_000_000
_COARSE_SIDE = 24
_LEAST_COIL_SCATTER = 0.15


def bare_volume(array: Array, source: object, named: Mapping[int, str] | None = None) -> Volume | None:
    """None for a complex image. `named` has the axes whose role the format fixes; the others it spans are slices."""
    if array.ndim > len(_OTHER_AXES) + 2:
        array = array.squeeze()
    array, notes = finite_samples(array)
    if not (plane := _plane_of(array, source, [axis for axis in range(array.ndim) if axis not in (named or {})])):
        return None
    if all(_peak_offset(array, axis) > 0.45 * array.shape[axis] for axis in plane):
        array = np.fft.fftshift(array, plane)
        notes.append("Its k-space has the zero frequency in the corners, and was centred.")
    others = sorted((axis for axis in range(array.ndim) if axis not in plane), key=lambda a: array.shape[a] == 1)
    if len(others) > len(_OTHER_AXES):
        raise UserError(
            f"{source} has {array.ndim} axes, and k-space has at most five: frame, slice, coil and two more."
        )

    def reading(roles: Mapping[int, str]) -> tuple[str, ...]:
        known = {plane[0]: "readout", plane[1]: "phase", **roles}
        spare = (name for name in _OTHER_AXES if name not in known.values())
        return tuple(known.get(axis) or next(spare) for axis in range(array.ndim))

    if named is not None:
        if len(others) - len(named) > 1 or ("slice" in named.values() and len(others) > len(named)):
            raise UserError(f"{source} has slices along two axes.")
        unnamed = {axis: "slice" for axis in others if axis not in named}
        return zero_filled_volume(KSpace(array, reading({**named, **unnamed}))).noting(*notes)
    long = [axis for axis in others if array.shape[axis] > 1]
    names = _OTHER_AXES[: max(2, len(long))]
    readings = [reading(dict(zip(long, roles, strict=True))) for roles in itertools.permutations(names, len(long))]
    plain = [axis for axis in long if _is_lit_from_all_sides(array, axis, plane)]
    fitting = [axes for axes in readings if len(plain) != 1 or axes[plain[0]] == "coil"]
    raw = KSpace(array, fitting[0], tuple(readings), settled=len(fitting) == 1)
    return zero_filled_volume(raw).noting(*notes, *([axes_note(raw)] if long else []))


def _plane_of(array: Array, source: object, candidates: list[int]) -> tuple[int, int] | None:
    """Along an axis of k-space, the energy is far more concentrated than in its transform."""
    ratios = {axis: _spread_ratio(array, axis) for axis in candidates if array.shape[axis] >= _LEAST_SIDE}
    if len(ratios) < 2:
        return None
    ranked = sorted(
        ratios, key=lambda axis: (ratios[axis] > _FLAT, -array.shape[axis] if ratios[axis] > _FLAT else ratios[axis])
    )
    peaked = [axis for axis in ranked if ratios[axis] < _PEAKED]
    if not peaked and sum(ratio > _SPREAD for ratio in ratios.values()) >= 2:
        return None
    if sum(ratios[axis] < _FLAT and _peak_offset(array, axis) <= 1 for axis in ranked) > 2 and len(peaked) > 2:
        raise UserError(f"{source} is 3D-encoded k-space, and only 2D Cartesian data can be reconstructed.")
    if peaked and ratios[ranked[1]] > _FLAT:
        raise UserError(
            f"{source} is k-space along one axis only, so it is non-Cartesian (such as radial) or half transformed, "
            "and only 2D Cartesian data can be reconstructed."
        )
    return min(ranked[:2]), max(ranked[:2])


def _lines_along(array: Array, axis: int) -> Array:
    """The strongest lines, as rows, scaled so that their squares neither overflow nor vanish."""
    lines = np.moveaxis(array, axis, -1)
    strengths = np.abs(lines).max(axis=-1)
    strongest = np.argsort(strengths, axis=None)[-max(1, _SAMPLE_VALUES // array.shape[axis]) :]
    return np.asarray(lines[np.unravel_index(strongest, strengths.shape)] / (strengths.max() or 1))


def _spread_ratio(array: Array, axis: int) -> float:
    def spread(lines: Array) -> float:
        energy = (np.abs(lines) ** 2).sum(0, dtype=float) + 1e-30
        return float(energy.sum() ** 2 / (energy**2).sum())

    lines = _lines_along(array, axis)
    return spread(lines) / spread(np.fft.fft(lines))


def _peak_offset(array: Array, axis: int) -> int:
    return abs(int((np.abs(_lines_along(array, axis)) ** 2).sum(0).argmax() - array.shape[axis] // 2))


def _is_lit_from_all_sides(array: Array, axis: int, plane: tuple[int, int]) -> bool:
    """Coils surround the patient, so their images' centres of energy scatter in both directions. Slices' do not."""
    moved = np.moveaxis(array, (axis, *plane), (0, -2, -1))
    rows, columns = (central_part(size, min(size, _COARSE_SIDE)) for size in moved.shape[-2:])
    centre = moved[..., rows, columns]
    energy = np.abs(coil_images(centre / (np.abs(centre).max() or 1))) ** 2 + 1e-20
    energy = energy.reshape(len(energy), -1, *energy.shape[-2:]).sum(1).reshape(len(energy), -1)
    places = np.indices(centre.shape[-2:]).reshape(2, -1)
    centres = places @ (energy / energy.sum(1, keepdims=True)).T
    scatter, extent = np.cov(centres, aweights=energy.sum(1), ddof=0), np.cov(places, aweights=energy.sum(0), ddof=0)
    return bool(np.linalg.eigvalsh(scatter)[0] > _LEAST_COIL_SCATTER**2 * np.trace(extent) / 2)
