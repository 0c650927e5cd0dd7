"""Handing an object to other processes, so that they all read its large arrays from one copy in memory."""

import io
import pickle
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from torch import Tensor

_LEAST_SHARED_BYTES = 2**16
_ALIGNMENT = 64


class TooLargeToShare(Exception):
    """The object's arrays pass the limit that the caller set."""


class Shared(NamedTuple):
    """A pickled object, and the file that holds its large arrays."""

    pickled: bytes
    arrays: Path

    def load(self) -> Any:
        """Rebuild the object. Its large arrays are views of the file, and a write to one stays in this process."""
        return _Unpickler(self).load()


class _Stored(NamedTuple):
    """Where an array lies in the file."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def share(value: object, arrays: Path, most_bytes: int) -> Shared:
    """Pickle an object, and write its large arrays to the file `arrays`. Tensors on a GPU arrive on the CPU."""
    pickled = io.BytesIO()
    with arrays.open("wb") as file:
        file.write(bytes(_ALIGNMENT))  # an empty file cannot be mapped
        _Pickler(pickled, file, most_bytes).dump(value)
    return Shared(pickled.getvalue(), arrays)


class _Pickler(pickle.Pickler):
    def __init__(self, pickled: IO[bytes], arrays: IO[bytes], most_bytes: int) -> None:
        super().__init__(pickled)
        self._arrays = arrays
        self._most_bytes = most_bytes
        # Each array is held beside its place, or a later one could get its id.
        self._written: dict[int, tuple[object, _Stored]] = {}

    def persistent_id(self, value: object) -> _Stored | Tensor | None:
        if isinstance(value, Tensor) and not value.is_cpu:
            return value.cpu()
        if not isinstance(value, np.ndarray) or value.nbytes < _LEAST_SHARED_BYTES or value.dtype.hasobject:
            return None
        if id(value) not in self._written:
            offset = self._arrays.tell()
            if offset + value.nbytes > self._most_bytes:
                raise TooLargeToShare
            self._arrays.write(np.ascontiguousarray(value).data)
            self._arrays.write(bytes(-value.nbytes % _ALIGNMENT))
            self._written[id(value)] = (value, _Stored(offset, value.shape, value.dtype))
        _, stored = self._written[id(value)]
        return stored


class _Unpickler(pickle.Unpickler):
    def __init__(self, shared: Shared) -> None:
        super().__init__(io.BytesIO(shared.pickled))
        self._mapped = np.memmap(shared.arrays, np.uint8, "c")

    def persistent_load(self, place: _Stored | Tensor) -> object:
        if isinstance(place, Tensor):
            return place
        return np.ndarray(place.shape, place.dtype, self._mapped, place.offset)
