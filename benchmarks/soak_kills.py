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
from tests.cases import CASES, data_for

KILLS_PER_RUN = 5
STEPS = 90
REFUSED_STATUS = 2
POLL_SECONDS = 0.002


def train(name, data, folder):
    """Train or resume one of the tests' tiny set-ups. This is what each child process does."""
    warnings.simplefilter("ignore")
    task, tiny = CASES[name]
    settings = tiny | {"steps": STEPS, "validate_every": 20, "checkpoint_every": 3}
    try:
        mrigui.train(task, data, folder, **settings)
    except mrigui.UserError as error:
        sys.exit(REFUSED_STATUS if "being trained by another process" in str(error) else str(error))


def partial_checkpoints(run):
    """Find the checkpoints that are being written, or that a kill left half written."""
    return set(run.checkpoints.glob(f".*{PARTIAL}"))


def newest_step(run):
    """Give the step of a run's newest checkpoint, or -1 before the first."""
    return max((int(path.stem.removeprefix("step-")) for path in run.checkpoints.glob("*.pt")), default=-1)


def kill_once(start, run, step_seconds, aim_at_write):
    """Start or resume a run, and kill it: at any time from before its first file to some way past where it was."""
    target = newest_step(run) + random.randrange(0, 10)
    process = start(run)
    while process.is_alive() and newest_step(run) < target:
        time.sleep(POLL_SECONDS)
    if aim_at_write:
        left_behind = partial_checkpoints(run)
        while process.is_alive() and partial_checkpoints(run) <= left_behind:
            pass  # a write is too short to sleep through
    else:
        time.sleep(random.uniform(0, 4 * step_seconds))
    process.kill()
    process.join()
    assert process.exitcode == -signal.SIGKILL, f"{run.folder.name} ended by itself, with {process.exitcode}"


def finish_beside_a_second_process(start, run):
    """Resume a run to its end. On the way it is frozen while a second process tries it, which must be refused."""
    first = start(run)
    step = newest_step(run)
    while first.is_alive() and newest_step(run) == step:
        time.sleep(POLL_SECONDS)
    os.kill(first.pid, signal.SIGSTOP)
    second = start(run)
    second.join()
    os.kill(first.pid, signal.SIGCONT)
    first.join()
    assert first.exitcode == 0
    assert second.exitcode == REFUSED_STATUS


def curves_of(run):
    """Read a run's curves as plain arrays."""
    return {name: (curve.steps, curve.values) for name, curve in read_history(run.history).items()}


def assert_same_end(alone, killed):
    """Check that two runs have the same weights and curves, bit for bit, and that the kills left no litter."""
    np.testing.assert_equal(load_file(alone.last), load_file(killed.last))
    np.testing.assert_equal(load_file(alone.best), load_file(killed.best))
    np.testing.assert_equal(curves_of(alone), curves_of(killed))
    assert not list(killed.folder.rglob(f"*{PARTIAL}"))


def soak(name, data, scratch, context, counts):
    """Train one set-up twice, once left alone and once with kills, and add to `counts`."""

    def start(run):
        process = context.Process(target=train, args=(name, data, run.folder))
        process.start()
        return process

    alone = Run(scratch / f"{name}-alone")
    killed = Run(scratch / name)
    began = time.monotonic()
    start(alone).join()
    step_seconds = (time.monotonic() - began) / STEPS
    for _ in range(KILLS_PER_RUN):
        kill_once(start, killed, step_seconds, aim_at_write=counts["kills"] % 3 == 0)
        counts.update(kills=1, in_a_checkpoint_write=bool(partial_checkpoints(killed)))
    finish_beside_a_second_process(start, killed)
    assert_same_end(alone, killed)
    counts.update(runs_that_ended_bit_for_bit=1, second_processes_refused=1)


def main():
    """Soak every set-up, and print the counts so far after each."""
    from common import SCRATCH  # here, or each child process would make a scratch folder of its own

    random.seed(0)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mrigui.engine.training.trainer", "mrigui.api", "tests.cases", "torch._dynamo"])
    data = write_sample_set(SCRATCH / "data", heads=4, spacing=4.0)
    counts = Counter()
    for name in CASES:
        soak(name, data_for(name, data), SCRATCH, context, counts)
        print(name, dict(counts), flush=True)


if __name__ == "__main__":
    main()
