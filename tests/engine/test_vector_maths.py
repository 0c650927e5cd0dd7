import subprocess
import sys

SCRIPT = """
import torch
from torch.overrides import TorchFunctionMode

first_sizes = {}

class Noting(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if args and isinstance(args[0], torch.Tensor):
            first_sizes.setdefault(function.__name__, args[0].numel())
        return function(*args, **kwargs or {})

with Noting():
    import mrigui.engine.tiled
    torch.rand(100_000).exp().log().sqrt().sin().cos().tanh()
print(*(first_sizes[name] for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")))
"""


def test_no_vector_function_is_first_called_on_a_tensor_that_threads_would_share():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["1"] * 6
