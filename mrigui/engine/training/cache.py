"""Holding a training set's arrays: in memory while they fit, and past that on disk."""

import math
import tempfile

import numpy as np
import psutil

from mrigui.files import home, write_errors
from mrigui.scans.voxels import Array

_BLOCK_BYTES = 2**28
_WRITE_BYTES = 2**20
_ALIGNMENT = 64


class ArrayCache:
    """Holds arrays in memory up to a budget, by default a third of what is free, and further ones in mapped files.

    Its files have no names, so the system frees them with the last array, even after a crash.
    """

    def __init__(self, memory_bytes: int | None = None) -> None:
        self._memory_left = psutil.virtual_memory().available // 3 if memory_bytes is None else memory_bytes
        self._free: Array = np.empty(0, np.uint8)

    def keep(self, array: Array) -> Array:
        """Take an array in, and return the one to use in its place."""
        if array.nbytes <= self._memory_left:
            self._memory_left -= array.nbytes
            return np.ascontiguousarray(array)
        size = math.ceil(array.nbytes / _ALIGNMENT) * _ALIGNMENT
        if size > len(self._free):
            # Arrays share large files, since each mapping holds a file handle open.
            self._free = _mapped_block(max(size, _BLOCK_BYTES))
        kept = self._free[: array.nbytes].view(array.dtype).reshape(array.shape)
        self._free = self._free[size:]
        kept[...] = array
        return kept


def _mapped_block(size: int) -> Array:
    """Map a new file without a name, of at least `size` bytes."""
    # Not the system's temporary folder, which is often memory itself.
    folder = home() / "cache"
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            # Real bytes, not a sparse file: a full disk is then an error here, and not a crash at first use.
            for _ in range(0, size, _WRITE_BYTES):
                file.write(bytes(_WRITE_BYTES))
            file.flush()
            return np.memmap(file, np.uint8, "r+")
