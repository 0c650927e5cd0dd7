"""Runs of `pixel-rl` and `diffusion` that the first release made. The expected numbers are that release's too."""

import shutil

import numpy as np
import pytest

import mrigui
from tests.helpers import ROOT
from tests.kspace import fft, save_fastmri

STORED = ROOT / "tests" / "stored"
DEVIATIONS = {
    "pixel-rl-1": {"reconstruction": 0.399276, "episode": 0.390807, "actions": 0.965488},
    "diffusion-1": {"reconstruction": 0.387776, "uncertainty": 0.002531},
}


@pytest.mark.parametrize("run", DEVIATIONS)
def test_a_stored_model_gives_what_it_gave(tmp_path, run):
    y, x = np.mgrid[-1:1:48j, -1:1:48j]
    disc = (x**2 + y**2 < 0.6) * (0.6 + 0.4 * (abs(x) < 0.3))
    lines = np.arange(48)
    scan = save_fastmri(tmp_path / "disc.h5", fft(disc[None]) * ((lines % 3 == 0) | (abs(lines - 24) < 4)))
    outputs = mrigui.infer(STORED / run / "best.safetensors", scan, device="cpu")
    assert {name: output.voxels.std() for name, output in outputs.items()} == pytest.approx(DEVIATIONS[run], rel=1e-3)


@pytest.mark.parametrize("run", DEVIATIONS)
def test_a_stored_run_resumes(tmp_path, heads, cli, run):
    shutil.copytree(heads, tmp_path / "heads")
    status, output, _ = cli("train", "--run", shutil.copytree(STORED / run, tmp_path / "run"), "--set", "steps=22")
    assert (status, "resuming at step 20" in output, "finished at step 22" in output) == (0, True, True)
