"""Choosing the device and the precision, and telling the user about them."""

import os
import shutil
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import psutil
import torch

from mrigui.engine.hardware import torch_build
from mrigui.engine.hardware.trial import fault_of
from mrigui.engine.hardware.vector_maths import settle_kernels
from mrigui.errors import UserError

GIGABYTE = 2**30
_FIRST_BFLOAT16_CAPABILITY = 8
"""The CUDA compute capability from which on a card has bfloat16."""

settle_kernels()


def available_devices() -> list[str]:
    """The names of this machine's devices, the fastest first."""
    names = []
    if torch.cuda.is_available():
        names += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        names.append("mps")
    return [*names, "cpu"]


def choose_device(wanted: str = "auto") -> torch.device:
    """The device that the setting `device` asks for. `auto` is the first one that works.

    Raise `UserError` if this machine lacks the one that is named, or if it does not work.
    """
    available = available_devices()
    if wanted == "auto":
        return torch.device(next(name for name in available if not fault_of(name)))
    name = "cuda:0" if wanted == "cuda" else wanted
    if name not in available:
        raise UserError(
            f"Setting device cannot be {wanted!r}: this machine offers {', '.join(available)}. {advice()}".strip()
        )
    if fault := fault_of(name):
        raise UserError(f"Setting device cannot be {wanted!r}. {fault}")
    return torch.device(name)


def advice() -> str:
    """A sentence on what to do where there is a GPU that torch cannot use. Otherwise it is empty."""
    fastest = available_devices()[0]
    if fastest != "cpu":
        return fault_of(fastest)
    if not shutil.which("nvidia-smi"):
        return ""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "An NVIDIA card is present, but CUDA_VISIBLE_DEVICES hides it: unset that variable to use the card."
    remedy = torch_build.remedy(torch.__version__)
    if torch.version.cuda:
        driver = f"update its driver for CUDA {torch.version.cuda}"
        return f"An NVIDIA card is present, but torch cannot use it: {driver}. Or else {remedy}."
    return f"An NVIDIA card is present, but this torch has no CUDA: {remedy}."


def describe(device: torch.device, precision: torch.dtype | None = None) -> str:
    """Name a device for the user, with the type of its mixed precision if there is one."""
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif device.type == "mps":
        name = "Apple GPU"
    else:
        threads = torch.get_num_threads()
        name = "CPU, 1 thread" if threads == 1 else f"CPU, {threads} threads"
    if precision is None:
        return name
    return f"{name}, mixed {str(precision).removeprefix('torch.')}"


def mixed_precision(device: torch.device, wanted: str) -> torch.dtype | None:
    """The type that autocast computes in, or None for float32 throughout."""
    if wanted == "float32":
        return None
    if device.type == "cuda":
        capability, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if capability >= _FIRST_BFLOAT16_CAPABILITY else torch.float16
    if device.type == "mps":
        return torch.float16 if wanted == "mixed" else None
    return torch.bfloat16 if wanted == "mixed" or torch.cpu._is_avx512_bf16_supported() else None


def tile_budget(device: torch.device, gigabytes: float | None) -> int:
    """The bytes that one tile may take: as set, or else half of what is free, and at most 1 GB without CUDA."""
    if gigabytes:
        return int(gigabytes * GIGABYTE)
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
        # The card counts as taken what torch only keeps for its next tensors.
        kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return (free + kept) // 2
    return min(GIGABYTE, psutil.virtual_memory().available // 2)


def total_memory(device: torch.device) -> int:
    """The bytes of memory that a CUDA card has, or else those of the machine."""
    if device.type == "cuda":
        _, total = torch.cuda.mem_get_info(device)
        return total
    return psutil.virtual_memory().total


def usable_cores() -> int:
    """How many of the processor's cores this process may use. A cluster's job often gets only some."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_in_use(device: torch.device) -> int:
    """The bytes that this process holds on a device."""
    if device.type == "cuda":
        return torch.cuda.memory_reserved(device)
    if device.type == "mps":
        return torch.mps.driver_allocated_memory()
    return psutil.Process().memory_info().rss


def on_cpu(state: dict[Any, Any]) -> dict[Any, Any]:
    """A nested state with all of its tensors on the CPU.

    A tensor that is sent to another process would otherwise arrive on the sender's GPU.
    """
    moved = dict(state)
    for key, value in state.items():
        if isinstance(value, torch.Tensor):
            moved[key] = value.cpu()
        elif isinstance(value, dict):
            moved[key] = on_cpu(value)
    return moved


def constant(values: object, like: torch.Tensor) -> torch.Tensor:
    """Make a tensor of `values`, with the type and device of `like`.

    `like.new_tensor` does the same, but waits for a GPU to finish all that it has queued.
    """
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=like.is_cuda)


def in_float32(tensor: torch.Tensor) -> AbstractContextManager[object]:
    """A context in which mixed precision is off on this tensor's device."""
    kind = tensor.device.type
    return torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext()
