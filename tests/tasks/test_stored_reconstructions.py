"""Runs of `pixel-rl` and `diffusion` that the first release made. The expected numbers are that release's too."""

import shutil

import numpy as np
import pytest

import mrigui
from mrigui.engine.models import read_model
from mrigui.engine.training.runs import Run
from mrigui.engine.weights import read_weights, save_model
from mrigui.tasks import find_task
from tests.helpers import ROOT
from tests.kspace import fft, save_fastmri

STORED = ROOT / "tests" / "stored"
DEVIATIONS = {
    "pixel-rl-1": {"reconstruction": 0.399276, "episode": 0.390807, "actions": 0.965488},
    "diffusion-1": {"reconstruction": 0.387776, "uncertainty": 0.002531},
}


@pytest.fixture
def disc(tmp_path):
    y, x = np.mgrid[-1:1:48j, -1:1:48j]
    disc = (x**2 + y**2 < 0.6) * (0.6 + 0.4 * (abs(x) < 0.3))
    lines = np.arange(48)
    return save_fastmri(tmp_path / "disc.h5", fft(disc[None]) * ((lines % 3 == 0) | (abs(lines - 24) < 4)))


@pytest.mark.parametrize("run", DEVIATIONS)
def test_a_stored_model_gives_what_it_gave(disc, run):
    outputs = mrigui.infer(STORED / run / "best.safetensors", disc, device="cpu")
    assert {name: output.voxels.std() for name, output in outputs.items()} == pytest.approx(DEVIATIONS[run], rel=1e-3)


@pytest.mark.parametrize("run", DEVIATIONS)
def test_a_stored_run_resumes(tmp_path, heads, cli, run):
    shutil.copytree(heads, tmp_path / "heads")
    status, output, _ = cli("train", "--run", shutil.copytree(STORED / run, tmp_path / "run"), "--set", "steps=22")
    assert (status, "resuming at step 20" in output, "finished at step 22" in output) == (0, True, True)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_stored_denoiser_gains_an_error_bar_which_counts_once_it_is_trained(tmp_path, heads, disc):
    start = STORED / "diffusion-1" / "best.safetensors"
    settings = {"loss": "self-taught", "steps": 2, "slices_per_scan": 2, "device": "cpu"}
    mrigui.train("diffusion", heads, tmp_path / "run", start_from=str(start), **settings)
    tuned = read_model(Run(tmp_path / "run").last)
    # After one step all samples are alike, so their deviation is nothing.
    assert mrigui.infer(tuned.path, disc, steps=1)["uncertainty"].voxels.min() > 0.003

    untrained = tmp_path / "untrained.safetensors"
    save_model(untrained, read_weights(read_model(start)), tuned.metadata)
    with pytest.raises(mrigui.UserError, match="damaged"):
        mrigui.infer(untrained, disc)
    network = find_task("diffusion").network(tuned.metadata.blueprint)
    network.load_state_dict(read_weights(read_model(start)))
    save_model(untrained, network.state_dict(), tuned.metadata)
    deviation = mrigui.infer(untrained, disc, device="cpu")["uncertainty"].voxels
    assert deviation.std() == pytest.approx(DEVIATIONS["diffusion-1"]["uncertainty"], rel=1e-3)
