"""Reading the PyTorch files of other programs, without running any code from them."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from mrigui.errors import UserError, cause_of, is_out_of_memory

_NUMPY_NAMES = (
    *("numpy.dtype", "numpy.ndarray"),
    *("numpy.core.multiarray.scalar", "numpy.core.multiarray._reconstruct"),  # NumPy 1
    *("numpy._core.multiarray.scalar", "numpy._core.multiarray._reconstruct"),
)
"""How NumPy's numbers and arrays are pickled. A checkpoint logs its scores as those."""


class _Skipped:
    """Stands in for each of NumPy's values, so that not even NumPy is called with what a file holds."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_torch_file(path: Path) -> Any:
    """Read a file of tensors and plain values onto the CPU."""
    try:
        with torch.serialization.safe_globals([(_Skipped, name) for name in _NUMPY_NAMES]):
            # Mapped, since half of a checkpoint is the optimiser's state, which is never looked at.
            return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is damaged or holds more than plain weights, and code in a file is never run."
        ) from error
    except (OSError, RuntimeError, EOFError, KeyError, IndexError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error


def plain_weights(stored: Any, path: Path) -> dict[str, torch.Tensor]:
    """Check that these are a network's weights, and give them in float32, without the prefix of parallel training."""
    if not isinstance(stored, dict) or not all(isinstance(value, torch.Tensor) for value in stored.values()):
        raise UserError(f"{path} does not hold a network's weights.")
    weights = {}
    for name, tensor in stored.items():
        converted = tensor.float() if tensor.is_floating_point() else tensor
        if not converted.isfinite().all():
            raise UserError(f"{path} has weights that are not numbers, so its training has failed.")
        weights[str(name).removeprefix("module.")] = converted
    return weights
