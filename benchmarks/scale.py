"""Each kind of work at its usual size and at ten times that: the time for a unit of work, and inference's memory.

.venv/bin/python benchmarks/scale.py [WORK]...
"""

import sys
import threading
import time
import warnings
from typing import NamedTuple

import numpy as np
import psutil
from common import SCRATCH, timed

import mrigui
from mrigui.engine.events import Stepped
from mrigui.engine.hardware.devices import GIGABYTE
from mrigui.engine.training.history import HistoryWriter, read_history
from mrigui.scans.sample import PROTOCOLS
from tests.helpers import TINY_SEGMENTER, write_blobs, write_series

SHAPES = ((256, 256, 176), (512, 512, 448))
BUDGET_GIGABYTES = 0.5
WATCH_SECONDS = 0.005
FILES_PER_SERIES = 125
STEPS_PER_EVENT = 100


class Measurement(NamedTuple):
    """How long one size of a kind of work took."""

    seconds: float
    units: int
    """How much work it was: voxels, cases, files or steps."""
    remark: str


def with_peak_memory(work):
    """Time `work`, and return that with the most bytes that the process grew by meanwhile."""
    process = psutil.Process()
    ended = threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not ended.wait(WATCH_SECONDS):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    call = timed(work)
    ended.set()
    watcher.join()
    return call, max(sizes) - sizes[0]


def inference(model, protocols=(PROTOCOLS["T1w"],), **settings):
    """Run a model on noise of both sizes. The case has one scan for each protocol."""

    def measure(shape):
        voxels = np.asfortranarray(np.random.default_rng(0).integers(400, 500, shape, np.int16))
        scans = [
            mrigui.Volume(voxels, np.eye(4), acquisition={"RepetitionTime": repetition, "EchoTime": echo})
            for repetition, echo in protocols
        ]
        case = mrigui.Case("noise", tuple(scans))
        call, grown = with_peak_memory(lambda: mrigui.infer(model, case, memory=BUDGET_GIGABYTES, **settings))
        output_bytes = sum(output.voxels.nbytes for output in call.outcome.values())
        beyond = (grown - output_bytes) / GIGABYTE
        remark = f"{beyond:.2f} GB beyond input and output, of a budget of {BUDGET_GIGABYTES}"
        return Measurement(call.seconds, voxels.size, remark)

    measure((64, 64, 64))  # loads torch
    return [measure(shape) for shape in SHAPES]


def training_cases():
    """Read training sets of both sizes, and take one step on each."""

    def measure(count):
        folder = write_blobs(SCRATCH / f"cases{count}", count)
        call = timed(mrigui.train, "segment", folder, folder.with_suffix(".run"), steps=1, **TINY_SEGMENTER)
        return Measurement(call.seconds, count, "to the end of the first step")

    measure(6)  # loads torch
    return [measure(200), measure(2000)]


def study_files():
    """Open DICOM studies of both sizes."""
    for count in (500, 5000):
        folder = SCRATCH / f"study{count}"
        for number in range(count // FILES_PER_SERIES):
            write_series(folder, FILES_PER_SERIES, number + 1)
        seconds, case = timed(mrigui.open_case, folder)
        yield Measurement(seconds, count, f"{len(case.volumes)} series")


def logged_steps():
    """Write, resume and reopen a run's curves of both lengths."""
    path = SCRATCH / "history.csv"
    for count in (100_000, 1_000_000):
        started = time.perf_counter()
        writer = HistoryWriter(path, None)
        for steps in np.arange(1, count + 1).reshape(-1, STEPS_PER_EVENT):
            writer(Stepped(steps, {"loss/error": 1 / steps, "learning_rate": 1e-3 / steps}, 0, 1, 1, 1))
        HistoryWriter(path, count)  # resumes at the last step
        reading, history = timed(read_history, path)
        assert len(history["loss/error"]) == count
        remark = f"written, resumed and reopened, the last in {reading:.1f} s"
        yield Measurement(time.perf_counter() - started, count, remark)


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
        usual, large = WORK[name]()
        for size in (usual, large):
            print(f"{name}: {size.units:,} in {size.seconds:.1f} s; {size.remark}")
        more_work = large.units / usual.units
        more_time = large.seconds / usual.seconds
        print(f"{name}: {more_work:.1f} times the work in {more_time:.1f} times the time", flush=True)
