"""Calling the compiled kernels, on torch's own threads."""

import ctypes
import os
import sys
from functools import cache
from typing import Literal, NamedTuple

import torch

from mrigui.winograd.building import library_path, suits_system

SWITCH = "MRIGUI_WINOGRAD"
"""The environment variable that leaves all convolutions to torch if it is 0."""
_TORCH_LIBRARY = "torch_cpu.dll" if sys.platform == "win32" else "libtorch_cpu.so"
"""Importing torch has loaded it, so its name is enough to find it."""
_ARRAYS = ("inputs", "outputs", "weights", "bias", "shortcut", "scratch")
_NUMBERS = ("samples", "planes", "rows", "columns", "input_chunks", "output_chunks", "taps", "rectify", "parts")


class Call(ctypes.Structure):
    """One call's arrays and sizes, which `kernels.c` describes."""

    _fields_ = (*((name, ctypes.c_void_p) for name in _ARRAYS), *((name, ctypes.c_int64) for name in _NUMBERS))


class _Libraries(NamedTuple):
    kernels: ctypes.CDLL
    torch: ctypes.CDLL


def _suits_machine() -> bool:
    """Whether the processor has the instructions that the kernels need."""
    return suits_system() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def _is_switched_off() -> bool:
    """Whether the user has asked for torch's convolutions."""
    return os.environ.get(SWITCH) == "0"


def is_available() -> bool:
    """Whether the kernels can be used."""
    return not _is_switched_off() and _libraries() is not None


def is_missing() -> bool:
    """Whether the kernels would be used here, but were never compiled."""
    return _suits_machine() and not _is_switched_off() and not library_path().is_file()


@cache
def _libraries() -> _Libraries | None:
    path = library_path()
    if not (_suits_machine() and path.is_file()):
        return None
    kernels = ctypes.CDLL(str(path))
    kernels.scratch_floats.restype = ctypes.c_int64
    of_torch = ctypes.CDLL(_TORCH_LIBRARY)
    of_torch.torch_parallel_for.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_void_p] * 2
    return _Libraries(kernels, of_torch)


def run(kernel: Literal["convolve", "add_weight_gradients"], call: Call) -> None:
    """Run a kernel over all parts of a call.

    torch's threads spin for a while after each operation, so threads of our own would compete with them.
    """
    libraries = _libraries()
    assert libraries, "the caller checks that the kernels are available"
    floats_each = libraries.kernels.scratch_floats(ctypes.byref(call))
    scratch = torch.zeros(call.parts, floats_each, dtype=torch.float32, device="cpu")
    call.scratch = scratch.data_ptr()
    function = getattr(libraries.kernels, kernel)
    failed = libraries.torch.torch_parallel_for(0, call.parts, 1, function, ctypes.byref(call))
    if failed:
        raise RuntimeError("torch could not share a convolution among its threads.")
