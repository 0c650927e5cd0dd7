"""One table of each task's training and each model's inference on a GPU, and then the CUDA tests.

.venv/bin/python benchmarks/gpu.py [DEVICE] [training] [inference] [tests]

Training has each task's default settings, and is compared with a bare PyTorch loop whose batches are already on the
card. Inference is compared with this machine's CPU. It needs no Qt, no SimpleITK and no real scans.
"""

import os
import subprocess
import sys
import time
import traceback
import warnings
from pathlib import Path

from common import SCRATCH, timed

# isort: split
import numpy as np
import torch
from training_step import bare_loop, endless_run

import mrigui
from mrigui.engine import events
from mrigui.engine.control import Control
from mrigui.engine.hardware import devices
from mrigui.engine.training.trainer import train
from mrigui.scans.sample import head_labels, head_scan
from mrigui.tasks import TASKS, list_models
from mrigui.tasks.brain.sample import drawn_scan, sample_head
from tests.kspace import head_slices, lines, save_fastmri, scanned
from tests.relaxometry import spin_echoes

ROOT = Path(__file__).parents[1]
PARTS = ("training", "inference", "tests")
WARM_UP_SECONDS = 7
"""From the first step on. The processes that draw batches start meanwhile."""
ENGINE_SECONDS = 3
BARE_SECONDS = 2
BARE_BATCHES = 16


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(cells), "|", flush=True)


def engine_speed(request, data):
    """Train without a break, so that drawing cannot catch up unseen, and return the steps a second once it is warm."""
    control = Control()
    times = []
    steps = []

    def listener(event):
        if isinstance(event, events.Stepped) and not control.cancelled:
            times.append(time.perf_counter())
            steps.append(event.steps[-1])
            if times[-1] - times[0] > WARM_UP_SECONDS + ENGINE_SECONDS:
                control.cancel()

    train(request, listener, control, data)
    warm = min(np.searchsorted(times, times[0] + WARM_UP_SECONDS), len(times) - 2)
    return (steps[-1] - steps[warm]) / (times[-1] - times[warm])


def training(name, device):
    """Give a task's speed through the engine, as a share of the bare loop's, and the memory that it takes."""
    request, data = endless_run(name, str(device))
    if device.type == "cuda":
        torch.cuda.empty_cache()
    speed = engine_speed(request, data)
    memory = devices.memory_in_use(device) / devices.GIGABYTE
    take_steps = bare_loop(request, data, device)
    steps = list(range(BARE_BATCHES))
    rounds = max(1, round(BARE_SECONDS / take_steps(steps)))
    bare_speed = rounds * len(steps) / take_steps(rounds * steps)
    return f"{speed:.0f} steps/s, {memory:.1f} GB", f"{speed / bare_speed:.0%} of a bare loop"


def first_output(model, scans, settings, device):
    """Run a model, and return the voxels of its first output."""
    outputs = mrigui.infer(model.name, scans, device=str(device), **settings)
    return next(iter(outputs.values())).voxels


def difference(result, expected):
    """Say how far two results are apart."""
    if np.issubdtype(expected.dtype, np.integer):
        labelled = np.count_nonzero(result | expected)
        return f"{np.count_nonzero(result != expected):,} of {labelled:,} labelled voxels differ"
    apart = np.abs(result - expected.astype(float)).mean() / np.ptp(expected)
    return f"{apart:.0e} of the range apart"


def input_for(model):
    """Make scans and settings that a bundled model takes."""
    labels = head_labels(spacing=2.0)
    head = head_scan(labels, noise=0.05)
    if model.name == "tumour":
        dark_fluid = head.voxels
        bright_fluid = head_scan(labels, "T2w", noise=0.05).voxels
        by_name = {"T1": dark_fluid, "T1c": dark_fluid, "T2": bright_fluid, "FLAIR": bright_fluid}
        scans = [mrigui.Volume(voxels, head.affine, name=name) for name, voxels in by_name.items()]
        return mrigui.Case("head", tuple(scans)), {"region": "whole"}
    match model.metadata.task:
        case "denoise":
            return head, {}
        case "segment":
            return mrigui.Volume(head.voxels, np.eye(4)), {"region": "whole"}
        case "brain":
            return drawn_scan(sample_head(0), 0), {}
        case "slices":
            return mrigui.Volume(head.voxels, np.diag([1.0, 1, 3, 1])), {}
        case "relaxometry":
            return mrigui.Case("echoes", tuple(spin_echoes(noise=8))), {}
    kspace = scanned(head_slices(4, 1.0), 8)
    return save_fastmri(SCRATCH / "raw.h5", kspace * lines(kspace.shape[-1])), {}


def inference(model, device):
    """Give a model's time on the device, and how its time and result compare with the CPU's."""
    scans, settings = input_for(model)
    first_output(model, scans, settings, device)  # the first call warms up, and is not timed
    seconds, result = timed(first_output, model, scans, settings, device)
    cpu_seconds, expected = timed(first_output, model, scans, settings, "cpu")
    return f"{seconds:.2f} s", f"{cpu_seconds / seconds:.1f} times the CPU's speed; {difference(result, expected)}"


def bundled_models():
    """The models that have weights. The scratch home holds no others."""
    models, _ = list_models()
    return [model for model in models if model.path]


def print_measured(work, measure, *arguments):
    """Print the row that `measure` gives, and tell whether it worked. A failure does not keep the other rows back."""
    try:
        print_row(work, *measure(*arguments))
    except Exception as error:
        traceback.print_exc()
        print_row(work, "FAILED", type(error).__name__)
        return False
    return True


def cuda_tests():
    """Run the tests that need a card, and return pytest's status. Other files are not imported, as some need Qt."""
    files = [path for path in ROOT.glob("tests/**/test_*.py") if "mark.cuda" in path.read_text("utf-8")]
    processes = max(1, devices.usable_cores() * 3 // 4)
    without_qt = ["-p", "no:pytest-qt", "-W", "ignore::pytest.PytestConfigWarning"]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "cuda", f"-n{processes}", *without_qt, *files]
    return subprocess.run(command, cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=False).returncode


def main():
    """Run the timings and the tests, and exit with 1 if any of them failed."""
    parts = [word for word in sys.argv[1:] if word in PARTS] or PARTS
    wanted = next((word for word in sys.argv[1:] if word not in PARTS), "cuda")
    if wanted.startswith("cuda") and not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    device = devices.choose_device(wanted)
    warnings.simplefilter("ignore")
    print_row("work", f"{devices.describe(device)}, torch {torch.__version__}", "against")
    print("|---|---|---|")
    worked = []
    if "training" in parts:
        worked += [print_measured(f"training `{task}`", training, task, device) for task in TASKS]
    if "inference" in parts:
        worked += [print_measured(f"running `{model.name}`", inference, model, device) for model in bundled_models()]
    if "tests" in parts:
        worked.append(cuda_tests() == 0)
    sys.exit(0 if all(worked) else 1)


if __name__ == "__main__":
    main()
