"""What a release stored must open in every later one. Each folder in stored/ is a run, and is never written again."""

import shutil

import numpy as np
import pytest

import mrigui
from mrigui.engine.training.config import Config
from tests.helpers import ROOT, ramp

STORED = ROOT / "tests" / "stored"
RESULTS = {"version-1": [195.909, 196.909, 197.878]}


@pytest.mark.parametrize("version", RESULTS)
def test_a_stored_model_gives_what_it_gave(version):
    result = mrigui.infer(STORED / version / "best.safetensors", mrigui.Volume(ramp(), np.eye(4)), sigma=20)
    np.testing.assert_allclose(result["denoised"].voxels[3, 3, 2:5], RESULTS[version], atol=0.01)


@pytest.mark.parametrize("version", RESULTS)
def test_a_stored_config_reads_and_its_run_resumes(tmp_path, heads, cli, version):
    shutil.copytree(heads, tmp_path / "heads")
    run = shutil.copytree(STORED / version, tmp_path / "run")
    assert Config.read(run / "config.toml").settings["widths"] == [2]
    status, output, _ = cli("train", "--run", run, "--set", "steps=32")
    assert (status, "resuming at step 30" in output, "finished at step 32" in output) == (0, True, True)
