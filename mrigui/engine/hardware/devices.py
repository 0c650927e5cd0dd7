"""Choosing the device and the precision, and telling the user about them."""

import shutil
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import psutil
import torch

from mrigui.engine.hardware.vector_maths import settle_kernels
from mrigui.errors import UserError

GIGABYTE = 2**30

settle_kernels()


def available_devices() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def choose_device(wanted: str = "auto") -> torch.device:
    available = available_devices()
    name = {"auto": available[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if name not in available:
        raise UserError(
            f"Setting device cannot be {wanted!r}: this machine offers {', '.join(available)}. {advice()}".strip()
        )
    return torch.device(name)


def advice() -> str:
    """What to do where there is an NVIDIA card that torch cannot use."""
    if torch.cuda.is_available() or not shutil.which("nvidia-smi"):
        return ""
    if torch.version.cuda:
        return f"An NVIDIA card is present, but torch cannot use it: update its driver for CUDA {torch.version.cuda}."
    return "An NVIDIA card is present, but this torch has no CUDA: install a CUDA build, as pytorch.org describes."


def describe(device: torch.device, precision: torch.dtype | None = None) -> str:
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    else:
        threads = torch.get_num_threads()
        name = "Apple GPU" if device.type == "mps" else f"CPU, {threads} thread{'s' * (threads > 1)}"
    return f"{name}, mixed {str(precision).removeprefix('torch.')}" if precision else name


def mixed_precision(device: torch.device, wanted: str) -> torch.dtype | None:
    """The type that autocast computes in, or None for float32 throughout."""
    if wanted == "float32":
        return None
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    if device.type == "mps":
        return torch.float16 if wanted == "mixed" else None
    return torch.bfloat16 if wanted == "mixed" or torch.cpu._is_avx512_bf16_supported() else None


def tile_budget(device: torch.device, gigabytes: float | None) -> int:
    if gigabytes:
        return int(gigabytes * GIGABYTE)
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] // 2
    return min(GIGABYTE, psutil.virtual_memory().available // 2)


def total_memory(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total


def memory_in_use(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.memory_reserved(device)
    return torch.mps.driver_allocated_memory() if device.type == "mps" else psutil.Process().memory_info().rss


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an error type for it."""
    words = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(word in str(error) for word in words)


def on_cpu(state: dict[Any, Any]) -> dict[Any, Any]:
    """A tensor that is sent to another process would otherwise arrive on the sender's GPU."""
    return {
        key: value.cpu() if isinstance(value, torch.Tensor) else on_cpu(value) if isinstance(value, dict) else value
        for key, value in state.items()
    }


def constant(values: object, like: torch.Tensor) -> torch.Tensor:
    """As `like.new_tensor`, which would wait for a GPU to finish all that it has queued."""
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=like.is_cuda)


def in_float32(tensor: torch.Tensor) -> AbstractContextManager[object]:
    """Turns mixed precision off on this tensor's device."""
    kind = tensor.device.type
    return torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext()
