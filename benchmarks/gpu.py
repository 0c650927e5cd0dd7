"""The CUDA tests, then each task's training and inference on the GPU beside a bare loop and beside the CPU.

.venv/bin/python benchmarks/gpu.py [DEVICE]
"""

import subprocess
import sys
import warnings
from pathlib import Path

from common import SCRATCH, timed

# isort: split
import numpy as np
import torch
from training_step import compare

import mrigui
from mrigui.scans.sample import head_labels, head_scan
from mrigui.tasks import TASKS, list_models
from mrigui.tasks.brain.sample import drawn_scan, sample_head
from tests.kspace import head_slices, lines, save_fastmri, scanned
from tests.relaxometry import spin_echoes


def first_output(model, scans, settings, device):
    """Run a model, and return the voxels of its first output."""
    outputs = mrigui.infer(model.name, scans, device=device, **settings)
    return next(iter(outputs.values())).voxels


def inference(device):
    """Print each stored model's time on the device, and how its time and result compare with the CPU's."""
    head = head_scan(head_labels(spacing=2.0), noise=0.05)
    kspace = scanned(head_slices(4, 1.0), 8)
    raw = save_fastmri(SCRATCH / "raw.h5", kspace * lines(kspace.shape[-1]))
    # The scans and settings for each task. Those that are not named here take raw data.
    inputs = {
        "denoise": (head, {}),
        "segment": (mrigui.Volume(head.voxels, np.eye(4)), {"region": "whole"}),
        "brain": (drawn_scan(sample_head(0), 0), {}),
        "slices": (mrigui.Volume(head.voxels, np.diag([1.0, 1, 3, 1])), {}),
        "relaxometry": (mrigui.Case("echoes", tuple(spin_echoes(noise=8))), {}),
    }
    models, _ = list_models()
    for model in models:
        if not model.path:
            continue
        scans, settings = inputs.get(model.metadata.task, (raw, {}))
        first_output(model, scans, settings, device)  # the first call warms up, and is not timed
        seconds, result = timed(first_output, model, scans, settings, device)
        cpu_seconds, expected = timed(first_output, model, scans, settings, "cpu")
        speed = cpu_seconds / seconds
        apart = np.abs(result - expected.astype(float)).mean() / max(np.ptp(expected), 1e-9)
        print(f"{model.name}: {seconds:.2f} s, {speed:.1f} times the CPU's speed; {apart:.1e} of its range apart")


def main():
    """Run the tests and the timings, and exit with the tests' status."""
    device = sys.argv[1] if len(sys.argv) > 1 else "cuda"
    if device.startswith("cuda") and not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    tests = subprocess.run([sys.executable, "-m", "pytest", "-qm", "cuda"], cwd=Path(__file__).parents[1], check=False)
    warnings.simplefilter("ignore")
    inference(device)
    for task in TASKS:
        compare(task, device)
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
