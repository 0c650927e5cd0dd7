"""Trying a GPU before it is used. torch lists a card even if it has no kernels for it, and then fails at first use."""

import torch
from torch.nn import functional

from mrigui.engine.hardware import apple_gpu, torch_build
from mrigui.errors import cause_of, is_out_of_memory

_NO_KERNELS = "no kernel image"

_working = {"cpu"}
"""The devices that have passed. One that failed is tried again, since it may only have been full or taken."""


def fault_of(name: str) -> str:
    """Say why a device cannot be used, and how to mend that. The text is empty if it works."""
    if name == "mps" and not apple_gpu.take_turn():
        return "The Apple GPU takes one job at a time, and another job of this app has it: wait until that has ended."
    if name in _working:
        return ""
    try:
        _compute_on(torch.device(name))
    except RuntimeError as error:
        first_line = RuntimeError(str(error).partition("\n")[0])  # CUDA's further lines are hints for a debugger
        return f"The GPU {name} failed a small test ({cause_of(first_line)}): {_remedy(error)}."
    _working.add(name)
    return ""


def _compute_on(device: torch.device) -> None:
    """Run one of torch's own kernels and one of its convolution library's, and wait for both."""
    ones = torch.ones(1, 1, 3, 3, device=device)
    functional.conv2d(ones + ones, ones).item()


def _remedy(error: RuntimeError) -> str:
    if is_out_of_memory(error):
        return "close the programs that fill its memory"
    if _NO_KERNELS in str(error):
        cause = f"this torch is built for CUDA {torch.version.cuda}, which does not cover the card"
        return f"{cause}. To mend that, {torch_build.remedy(torch.__version__)}"
    return "see that no other program has it to itself, or update its driver"
