"""A way round a race in MKL, the maths library of torch on a CPU.

MKL 2024 chooses a function's kernel at its first call. If two threads make that call, one may get a rough kernel.
That is rare, but leaves errors of 1e-4 in one tensor, so that a resumed run is no longer exact.
See https://github.com/pytorch/pytorch/issues/188792.
"""

import torch

_FUNCTIONS = "acos asin atan cos erf erfc erfinv exp log log10 log2 sin sqrt tan tanh trunc"


def settle_kernels() -> None:
    """Make the first call of each affected function now, on one thread."""
    for kind in (torch.float32, torch.float64):
        for name in _FUNCTIONS.split():
            getattr(torch, name)(torch.ones(1, dtype=kind))
