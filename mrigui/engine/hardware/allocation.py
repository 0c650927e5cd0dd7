"""On Linux, a layer's fresh output costs up to half as much in page faults as the layer does in arithmetic."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_MEGABYTE = 2**20


def avoid_page_faults() -> None:
    """Before torch makes its first tensor: large tensors get huge pages, and smaller ones reuse what was freed."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in {_MMAP_THRESHOLD: 32, _TRIM_THRESHOLD: 128, _TOP_PAD: 64}.items():
            ctypes.CDLL(None).mallopt(option, megabytes * _MEGABYTE)
