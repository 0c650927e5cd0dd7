"""What the benchmarks share: a scratch home, the real scans, and this machine's matrix product."""

import atexit
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SCRATCH = Path(tempfile.mkdtemp(prefix="mrigui-benchmark-"))
os.environ["MRIGUI_HOME"] = str(SCRATCH / "home")
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
PRODUCT_FLOP = 2 * 2048**3


def timed(work):
    """Its seconds, and what it returns."""
    started = time.perf_counter()
    outcome = work()
    return time.perf_counter() - started, outcome


def product_seconds():
    """Of one 2048 x 2048 float32 matrix product, by the faster of torch and NumPy."""
    import torch

    matrix = torch.randn(2048, 2048)
    return min(statistics.median(timed(lambda m=m: m @ m)[0] for _ in range(9)) for m in (matrix.numpy(), matrix))


def first_tile_and_whole(name, case, **settings):
    """Seconds from Run to the first tile at the middle of the scan, and to the end, as the window's job takes them."""
    from mrigui.engine.control import Control
    from mrigui.engine.events import TileDone
    from mrigui.tasks import find_model, task_of

    model, control, first = find_model(str(name)), Control(), None
    task, started = task_of(model), time.perf_counter()
    parsed = task.inference_settings.parse(settings)
    job = task.jobs(model, case, parsed)[0]
    control.focus = job.volumes[0].centre
    for event in task.predictor(model, parsed).predict(job, control):
        if isinstance(event, TileDone) and not first:
            first = time.perf_counter() - started
    return first, time.perf_counter() - started
