"""Recognising a scan by its content, whatever its name and however it was saved.

A signature is 256 bits, from which neither the image nor whose it is can be told. It is a random projection of the
scan's finest texture, of which only the signs are kept (Charikar's SimHash). Copies of one scan differ in a few bits,
and any two other scans in about half of them, however alike their anatomy. Model files store signatures, so the way
in which they are made must never change.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import scipy

from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_BITS = 256
_MOST_DIFFERING_BITS = _BITS // 4
_POSITIONS_PER_HALF = 40
"""About so many positions are looked at in each half of an axis."""


def signature_of(scan: Volume) -> str:
    """The signature of a scan's first frame, in hexadecimal.

    It outlasts another format, data type, intensity scale, axis order or header, but not cropping or resampling.
    """
    voxels = scan.frame(0)
    positions = [_mirrored_positions(length) for length in voxels.shape]
    # The Laplacian takes out what heads of a similar shape have in common.
    texture = scipy.ndimage.laplace(_local_ranks(voxels, positions), mode="nearest")
    keys = [_keys(along, length) for along, length in zip(positions, voxels.shape, strict=True)]
    # Each voxel is added to one of the sums or taken from it, as its key says.
    slots = sum(np.ix_(*keys)) % (2 * _BITS)
    added, taken = np.bincount(np.ravel(slots), texture.ravel(), 2 * _BITS).reshape(2, _BITS)
    return _signs(added - taken).hex()


def _mirrored_positions(length: int) -> Array:
    """Evenly spaced indices along an axis, which are the same when counted from its other end."""
    half = (length + 1) // 2
    first_half = np.arange(0, half, max(1, round(half / _POSITIONS_PER_HALF)))
    return np.union1d(first_half, length - 1 - first_half)


def _local_ranks(voxels: Array, positions: list[Array]) -> Array:
    """For each of these voxels, how many of its neighbours are darker, less how many are brighter."""
    here = voxels[np.ix_(*positions)]
    ranks = np.zeros(here.shape, np.int8)
    for axis, length in enumerate(voxels.shape):
        for step in (-1, 1):
            moved = list(positions)
            moved[axis] = np.clip(positions[axis] + step, 0, length - 1)
            neighbours = voxels[np.ix_(*moved)]
            ranks += here > neighbours
            ranks -= here < neighbours
    return ranks


def _keys(positions: Array, length: int) -> Array:
    """A fixed, random number for each position. It is the same however the axes are turned."""
    from_nearer_end = np.minimum(positions, length - 1 - positions)
    digests = (hashlib.sha256(f"{length} {distance}".encode()).digest() for distance in from_nearer_end.tolist())
    return np.array([int.from_bytes(digest[:2], "big") for digest in digests])


def _signs(sums: Array) -> bytes:
    """One bit for each sum. A zero gets its bit from a hash of all, or images with little texture would be alike."""
    digest = hashlib.sha256(sums.astype("<i8").tobytes()).digest()
    tie_breaks = np.unpackbits(np.frombuffer(digest, np.uint8))
    return np.packbits(np.where(sums == 0, tie_breaks, sums > 0)).tobytes()


class KnownScans:
    """Some scans, by their signatures, among which to look for copies."""

    def __init__(self, signatures: Sequence[str]) -> None:
        self._signs = _as_signs(signatures)

    def first_copy(self, signatures: Sequence[str]) -> int | None:
        """The index of the first known scan that is a copy of any of these, or None if none is."""
        differing_bits = (_BITS - self._signs @ _as_signs(signatures).T) / 2
        copies = np.flatnonzero((differing_bits <= _MOST_DIFFERING_BITS).any(axis=1))
        return int(copies[0]) if copies.size else None

    def hold(self, signatures: Sequence[str]) -> bool:
        """Whether any of these scans is a copy of a known one."""
        return self.first_copy(signatures) is not None


def _as_signs(signatures: Sequence[str]) -> Array:
    """A row of 1 and -1 for each signature."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(signatures)), np.uint8))
    return np.asarray(2 * bits.reshape(-1, _BITS).astype(np.float32) - 1)
