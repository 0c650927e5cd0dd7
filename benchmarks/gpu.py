"""The CUDA tests, then each task's training and inference on the GPU beside a bare loop and beside the CPU.

.venv/bin/python benchmarks/gpu.py [DEVICE]
"""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from common import SCRATCH, timed
from training_step import compare

import mrigui
from mrigui.scans.sample import head_labels, head_scan
from mrigui.tasks import TASKS, list_models
from tests.kspace import head_slices, lines, save_fastmri, scanned
from tests.relaxometry import spin_echoes


def inference(device):
    head, kspace = head_scan(head_labels(spacing=2.0), noise=0.05), scanned(head_slices(4, 1.0), 8)
    raw = save_fastmri(SCRATCH / "raw.h5", kspace * lines(kspace.shape[-1]))
    inputs = {
        "denoise": (head, {}),
        "segment": (mrigui.Volume(head.voxels, np.eye(4)), {"region": "whole"}),
        "slices": (mrigui.Volume(head.voxels, np.diag([1.0, 1, 3, 1])), {}),
        "relaxometry": (mrigui.Case("echoes", tuple(spin_echoes(noise=8))), {}),
    }
    for model in (model for model in list_models()[0] if model.path):
        scans, settings = inputs.get(model.metadata.task, (raw, {}))

        def run(place, model=model, scans=scans, settings=settings):
            return timed(lambda: next(iter(mrigui.infer(model.name, scans, device=place, **settings).values())).voxels)

        _, (seconds, found), (peer, expected) = run(device), run(device), run("cpu")
        apart = np.abs(found - expected.astype(float)).mean() / max(np.ptp(expected), 1e-9)
        print(
            f"{model.name}: {seconds:.2f} s, {peer / seconds:.1f} times the CPU's speed; {apart:.1e} of its range apart"
        )


def main():
    device = sys.argv[1] if len(sys.argv) > 1 else "cuda"
    if device.startswith("cuda") and not torch.cuda.is_available():
        return print("Skipped: there is no CUDA device.")
    tests = subprocess.run([sys.executable, "-m", "pytest", "-qm", "cuda"], cwd=Path(__file__).parents[1], check=False)
    warnings.simplefilter("ignore")
    inference(device)
    for task in TASKS:
        compare(task, device)
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
