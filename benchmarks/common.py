"""What the benchmarks share: a scratch home, the real scans, and this machine's matrix product.

Importing this tunes the allocator as the `mrigui` command does, so a benchmark imports it before torch.
"""

import atexit
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from mrigui.engine.hardware.allocation import avoid_page_faults

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SCRATCH = Path(tempfile.mkdtemp(prefix="mrigui-benchmark-"))
_MATRIX_SIDE = 2048
_PRODUCT_ROUNDS = 9
PRODUCT_FLOP = 2 * _MATRIX_SIDE**3

os.environ["MRIGUI_HOME"] = str(SCRATCH / "home")
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
avoid_page_faults()


class Timed(NamedTuple):
    """How long a call took, and what it returned."""

    seconds: float
    outcome: Any


def timed(work, *arguments, **keywords):
    """Call `work` with these arguments, and time it."""
    started = time.perf_counter()
    outcome = work(*arguments, **keywords)
    return Timed(time.perf_counter() - started, outcome)


def untuned_environment():
    """Copy the environment without what mrigui sets for torch's allocator, for a peer's process."""
    tuning = ("THP_MEM_ALLOC_ENABLE", "MALLOC_")
    return {name: value for name, value in os.environ.items() if not name.startswith(tuning)}


def product_seconds():
    """Time one 2048 x 2048 float32 matrix product, by the faster of torch and NumPy."""
    import torch

    def median_seconds(matrix):
        return statistics.median(timed(lambda: matrix @ matrix).seconds for _ in range(_PRODUCT_ROUNDS))

    tensor = torch.randn(_MATRIX_SIDE, _MATRIX_SIDE)
    return min(median_seconds(tensor.numpy()), median_seconds(tensor))


def first_tile_and_whole(name, case, **settings):
    """Time a model as the window runs it: the seconds to the first tile, at the middle of the scan, and to the end."""
    from mrigui.engine.control import Control
    from mrigui.engine.events import TileDone
    from mrigui.tasks import find_model, task_of

    model = find_model(str(name))
    task = task_of(model)
    control = Control()
    first = None
    started = time.perf_counter()
    parsed = task.inference_settings.parse(settings)
    job = task.jobs(model, case, parsed)[0]
    control.focus = job.volumes[0].centre
    for event in task.predictor(model, parsed).predict(job, control):
        if isinstance(event, TileDone) and first is None:
            first = time.perf_counter() - started
    return first, time.perf_counter() - started
