"""SIGKILL runs of every task at random moments, resume them, and compare their ends with runs that were left alone.

.venv/bin/python benchmarks/soak_kills.py

Every third kill is aimed at a checkpoint that is being written. At the end, a second process tries the same run.
"""

import multiprocessing
import os
import random
import signal
import sys
import time
import warnings
from collections import Counter

import numpy as np
from safetensors.numpy import load_file

import mrigui
from mrigui.engine.training.history import read_history
from mrigui.engine.training.runs import Run
from mrigui.files import PARTIAL
from mrigui.scans.sample import write_sample_set
from tests.cases import CASES

KILLS_A_CASE, STEPS, REFUSED = 5, 90, 2


def train(case, data, folder):
    warnings.simplefilter("ignore")
    task, tiny = CASES[case]
    try:
        mrigui.train(task, data, folder, **tiny | {"steps": STEPS, "validate_every": 20, "checkpoint_every": 3})
    except mrigui.UserError as error:
        sys.exit(REFUSED if "being trained by another process" in str(error) else str(error))


def being_written(run):
    return any(run.checkpoints.glob(f".*{PARTIAL}"))


def newest_step(run):
    return max((int(path.stem[5:]) for path in run.checkpoints.glob("*.pt")), default=-1)


def soak(case, data, scratch, context, counts):
    def started(run):
        (process := context.Process(target=train, args=(case, data, run.folder))).start()
        return process

    alone, killed, began = Run(scratch / f"{case}-alone"), Run(scratch / case), time.monotonic()
    started(alone).join()
    step_seconds = (time.monotonic() - began) / STEPS
    for _ in range(KILLS_A_CASE):
        # From before the run's first file to some way past where it was.
        target, process = newest_step(killed) + random.randrange(0, 10), started(killed)
        while process.is_alive() and newest_step(killed) < target:
            time.sleep(0.002)
        if counts["kills"] % 3 == 0:
            left_behind = set(killed.checkpoints.glob(f".*{PARTIAL}"))
            while process.is_alive() and set(killed.checkpoints.glob(f".*{PARTIAL}")) <= left_behind:
                pass
        else:
            time.sleep(random.uniform(0, 4 * step_seconds))
        process.kill()
        process.join()
        assert process.exitcode == -9, f"{case} ended by itself, with {process.exitcode}"
        counts.update(kills=1, in_a_checkpoint_write=being_written(killed))
    last, step = started(killed), newest_step(killed)
    while last.is_alive() and newest_step(killed) == step:
        time.sleep(0.002)
    os.kill(last.pid, signal.SIGSTOP)
    (second := started(killed)).join()
    os.kill(last.pid, signal.SIGCONT)
    last.join()
    assert (last.exitcode, second.exitcode) == (0, REFUSED)
    for name in ("last", "best"):
        np.testing.assert_equal(*(load_file(getattr(run, name)) for run in (alone, killed)))
    np.testing.assert_equal(
        *({name: (c.steps, c.values) for name, c in read_history(run.history).items()} for run in (alone, killed))
    )
    assert not list(killed.folder.rglob(f"*{PARTIAL}"))
    counts.update(runs_that_ended_bit_for_bit=1, second_processes_refused=1)


def main():
    from common import SCRATCH

    random.seed(0)
    context, counts = multiprocessing.get_context("forkserver"), Counter()
    context.set_forkserver_preload(["mrigui.engine.training.trainer", "mrigui.api", "tests.cases", "torch._dynamo"])
    data = write_sample_set(SCRATCH / "data", heads=4, spacing=4.0)
    for case in CASES:
        soak(case, data, SCRATCH, context, counts)
        print(case, dict(counts), flush=True)


if __name__ == "__main__":
    main()
