"""Each kind of work at its usual size and at ten times that: the time for a unit of work, and inference's memory.

.venv/bin/python benchmarks/scale.py [WORK]...
"""

import sys
import threading
import time
import warnings

import numpy as np
import psutil
from common import SCRATCH, timed

import mrigui
from mrigui.engine.events import Stepped
from mrigui.engine.hardware.devices import GIGABYTE
from mrigui.engine.training.history import HistoryWriter, read_history
from mrigui.scans.sample import PROTOCOLS
from tests.helpers import TINY_SEGMENTER, write_blobs, write_series

SHAPES = (256, 256, 176), (512, 512, 448)
BUDGET = 0.5


def with_peak_memory(work):
    """Seconds, the most that the process grew by, and what `work` returns."""
    process, ended = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not ended.wait(0.005):
            sizes.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    seconds, outcome = timed(work)
    ended.set()
    watcher.join()
    return seconds, max(sizes) - sizes[0], outcome


def inference(model, protocols=((0.5, 0.01),), **settings):
    def measure(shape):
        voxels = np.asfortranarray(np.random.default_rng(0).integers(400, 500, shape, np.int16))
        times = ({"RepetitionTime": repetition, "EchoTime": echo} for repetition, echo in protocols)
        case = mrigui.Case("noise", tuple(mrigui.Volume(voxels, np.eye(4), acquisition=each) for each in times))
        seconds, grown, outputs = with_peak_memory(lambda: mrigui.infer(model, case, memory=BUDGET, **settings))
        beyond = (grown - sum(output.voxels.nbytes for output in outputs.values())) / GIGABYTE
        return seconds, voxels.size, f"{beyond:.2f} GB beyond input and output, of a budget of {BUDGET}"

    measure((64, 64, 64))  # loads torch
    return map(measure, SHAPES)


def training_cases():
    for count in (6, 200, 2000):
        folder = write_blobs(SCRATCH / f"cases{count}", count)
        seconds, _ = timed(
            lambda f=folder: mrigui.train("segment", f, f.with_suffix(".run"), steps=1, **TINY_SEGMENTER)
        )
        yield from [(seconds, count, "to the end of the first step")] * (count > 6)


def study_files():
    for count in (500, 5000):
        for number in range(count // 125):
            write_series(SCRATCH / f"study{count}", 125, number + 1)
        seconds, case = timed(lambda count=count: mrigui.open_case(SCRATCH / f"study{count}"))
        yield seconds, count, f"{len(case.volumes)} series"


def logged_steps():
    for count in (100_000, 1_000_000):
        started, writer = time.perf_counter(), HistoryWriter(path := SCRATCH / "history.csv", None)
        for steps in np.arange(1, count + 1).reshape(-1, 100):
            writer(Stepped(steps, {"loss/error": 1 / steps, "learning_rate": 1e-3 / steps}, 0, 1, 1, 1))
        HistoryWriter(path, count)
        seconds, history = timed(lambda path=path: read_history(path))
        assert len(history["loss/error"]) == count
        yield time.perf_counter() - started, count, f"written, resumed and reopened, the last in {seconds:.1f} s"


WORK = {
    "denoise": lambda: inference("denoise"),
    "segment": lambda: inference("hippocampus", region="whole"),
    "fuse": lambda: inference("slices-fuse"),
    "map": lambda: inference("relaxometry", PROTOCOLS.values()),
    "cases": training_cases,
    "files": study_files,
    "steps": logged_steps,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or WORK:
        (small, units, _), (large, more_units, _) = runs = list(WORK[name]())
        for seconds, count, remark in runs:
            print(f"{name}: {count:,} in {seconds:.1f} s; {remark}")
        print(f"{name}: {more_units / units:.1f} times the work in {large / small:.1f} times the time", flush=True)
