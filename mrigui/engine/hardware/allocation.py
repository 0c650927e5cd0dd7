"""Tuning the memory allocator for networks.

On Linux, a layer's fresh output costs up to half as much in page faults as the layer does in arithmetic.
"""

import ctypes
import os
import platform
from typing import NamedTuple

_MEGABYTE = 2**20


class _Option(NamedTuple):
    """One of the options of glibc's allocator."""

    number: int
    """What `mallopt` knows it by."""
    variable: str
    """The environment variable that sets it in a new process."""
    size: int


_OPTIONS = (
    _Option(-3, "MALLOC_MMAP_THRESHOLD_", 32 * _MEGABYTE),
    _Option(-1, "MALLOC_TRIM_THRESHOLD_", 128 * _MEGABYTE),
    _Option(-2, "MALLOC_TOP_PAD_", 64 * _MEGABYTE),
)


def avoid_page_faults() -> None:
    """Give large tensors huge pages, and let smaller ones reuse what was freed.

    Call it before torch makes its first tensor. It changes the whole process and, through the environment, those that
    it starts, such as a run's further training processes. So only the `mrigui` command calls it, and no import does.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if platform.libc_ver()[0] != "glibc":
        return
    for option in _OPTIONS:
        ctypes.CDLL(None).mallopt(option.number, option.size)
        os.environ.setdefault(option.variable, str(option.size))


def give_back_freed_memory() -> None:
    """Return freed memory to the system. glibc keeps a heap for each thread, and each would stay at its largest."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
