"""The folds of every task that has a mean become one model, and every task's cases can be seen with their error."""

import shutil

import nibabel as nib
import numpy as np
import pytest

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.training.config import Config
from mrigui.errors import UserError
from mrigui.scans.volume import Volume
from mrigui.tasks import find_model, install_model
from mrigui.workflow.papers.comparison import compare
from mrigui.workflow.sweeps.plan import plan_sweep
from mrigui.workflow.sweeps.training import train_sweep
from mrigui.workspace.reading.scored import hang_scored_case
from mrigui.workspace.scans import patients_of
from mrigui.workspace.workspace import Workspace
from tests.cases import CASES
from tests.relaxometry import spin_echoes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def two_heads(heads, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    for scan in sorted((heads / "images").glob("*.nii.gz"))[:2]:
        nib.save(nib.load(scan).slicer[8:-8, 8:-8, 18:30], folder / scan.name)
    return folder


def swept(case, data, folder):
    task, tiny = CASES[case]
    settings = tiny | {"steps": 2, "folds": 2, "learning_rate": 0.05, "ema_decay": 0, "precision": "float32"}
    sweep = plan_sweep(folder, Config(settings, task, data), {})
    return sweep, train_sweep(sweep, lambda *_: None, Control())


def opened(folder):
    workspace = Workspace()
    workspace.open(patients_of([mrigui.open_case(folder)]))
    hang_scored_case(workspace)
    return workspace.patient


@pytest.mark.parametrize("case", ["denoise", "fuse", "reconstruct", "relaxometry"])
def test_an_ensemble_is_the_mean_of_its_folds_and_errors_share_a_scale(case, two_heads, head, tmp_path):
    sweep, outcome = swept(case, two_heads, tmp_path / "study")
    assert outcome.listed == ["study"]
    models = ["study", *(str(run.best) for run in sweep.runs())]
    scans = (
        mrigui.Case("", tuple(spin_echoes(20)))
        if case == "relaxometry"
        else Volume(head[1].voxels[..., 20:24], head[1].affine)
    )
    settings = {"acceleration": 3} if case == "reconstruct" else {}
    mean, first, second = (next(iter(mrigui.infer(model, scans, **settings).values())).voxels for model in models)
    assert not np.allclose(first, second, rtol=1e-3)
    expected = np.sqrt(first * second) if case == "relaxometry" else (first + second) / 2
    is_unclipped = (np.maximum(first, second) < 3.5) | (case != "relaxometry")
    np.testing.assert_allclose(mean[is_unclipped], expected[is_unclipped], rtol=1e-4, atol=1e-5 * expected.max())

    (tmp_path / "test").mkdir()
    shutil.copy(min(two_heads.iterdir()), tmp_path / "test")
    comparison = compare(list(map(find_model, models[:2])), tmp_path / "test", {}, tmp_path / "out", Control())
    cases = [evaluation.cases[0] for evaluation in comparison.evaluations.values()]
    assert cases[0].metrics != cases[1].metrics
    assert len({picture.high for each in cases for title, picture in each.picture.items() if "Error" in title}) == 1
    windows = set()
    for patient in (opened(each.viewing_folder) for each in cases):
        _, result, truth, error = (patient.items[viewport.base] for viewport in patient.viewports)
        np.testing.assert_allclose(error.volume.voxels, result.volume.voxels - truth.volume.voxels, atol=1e-4)
        assert (truth.name, patient.window_of(result)) == ("truth", patient.window_of(truth))
        windows.add(patient.window_of(error))
    assert len(windows) == 1


def test_an_ensemble_can_be_shared_but_not_trained_or_taken_for_one_network(cli, two_heads, tmp_path):
    swept("denoise", two_heads, tmp_path / "study")
    assert find_model("study").metadata.format_version == 2
    assert install_model(shutil.copy(tmp_path / "study/study.safetensors", tmp_path / "sent.safetensors")) == "sent"
    with pytest.raises(UserError, match="start_from names an ensemble"):
        mrigui.train("denoise", two_heads, tmp_path / "run", start_from="study")
    status, _, error = cli("export", "study", tmp_path / "study.onnx")
    assert (status, "study is an ensemble" in error) == (2, True)


def test_a_task_whose_results_have_no_mean_says_so(two_heads, tmp_path):
    _, outcome = swept("planner", two_heads, tmp_path / "study")
    assert (outcome.listed, outcome.is_whole) == ([], True)
    assert "pixel-rl make no ensemble, since no one sequence of actions" in outcome.notes[0]
