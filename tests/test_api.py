import re
import runpy
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import typer
from scipy import ndimage

import mrigui
from mrigui.cli import app
from mrigui.scans.sample import head_labels, head_scan
from mrigui.tasks import TASKS
from tests.helpers import ROOT, oblique_affine, save_nifti


def test_the_public_names():
    assert mrigui.__all__ == [
        "Case",
        "UserError",
        "Volume",
        "evaluate",
        "infer",
        "models",
        "open_case",
        "save",
        "train",
    ]
    assert all(callable(getattr(mrigui, name)) for name in mrigui.__all__)


def test_open_infer_save(tmp_path, head, tiny_model):
    path = save_nifti(tmp_path / "scan.nii", head[1].voxels, oblique_affine((3, 3, 3)))
    result = mrigui.infer(tiny_model, mrigui.open_case(path), sigma=40)["denoised"]
    mrigui.save(result, tmp_path / "out.nii.gz")
    np.testing.assert_array_equal(nib.load(tmp_path / "out.nii.gz").get_fdata(), result.voxels)
    with pytest.raises(mrigui.UserError, match="never overwritten"):
        mrigui.save(result, path)


def test_the_settings_page_is_up_to_date():
    script = runpy.run_path(str(ROOT / "packaging" / "settings_page.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run packaging/settings_page.py"


def test_both_windows_open_before_torch_is_imported():
    script = """
import sys
from mrigui.gui.app import MainWindow, create_application
application = create_application()
window = MainWindow()
window.show()
window.show_training()
application.processEvents()
print(window.isVisible(), window.models.list.topLevelItemCount() > 0, "torch" in sys.modules)
window.close()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True", "True", "False"]


def test_the_example_of_a_new_task_trains_and_runs_with_one_line_of_registration(tmp_path, heads, monkeypatch):
    task = runpy.run_path(str(ROOT / "docs/examples/deblur.py"))["Deblur"]()
    monkeypatch.setitem(TASKS, task.name, task)
    mrigui.train(
        "deblur", heads, tmp_path / "sharper", steps=150, learning_rate=0.01, precision="float32", validate_every=150
    )
    sharp = head_scan(head_labels(spacing=4.0))
    blurred = ndimage.gaussian_filter(sharp.voxels, (1, 1, 0))
    result = mrigui.infer("sharper", mrigui.Volume(blurred, sharp.affine))["deblurred"]
    assert np.std(result.voxels - sharp.voxels) < 0.8 * np.std(blurred - sharp.voxels)


def test_every_link_in_the_docs_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_commands_and_their_flags():
    commands = typer.main.get_command(app).commands
    assert {
        name: " ".join(flag for each in command.params for flag in each.opts) for name, command in commands.items()
    } == {
        "open": "paths --sample",
        "models": "--json",
        "info": "path --json",
        "convert": "path -o --out",
        "infer": "model inputs -o --out --set --format --milliseconds --overlay --measurements",
        "train": "--run --run-dir task --data --validation --config --set --overwrite",
        "evaluate": "model folder -o --out --against --export --set --json",
        "sweep": "--run task --data --validation --config --vary --folds --devices --set",
        "runs": "folders --export",
        "import": "task folder --name",
        "export": "model file",
        "run": "routine inputs -o --out --list --no-report --format",
        "watch": "folder --routine -o --out --send --wait --format --no-report --once --retry",
        "deidentify": "paths -o --out --name --strict",
        "check": "task --data --validation --config --set -o --out",
        "doctor": "--json",
    }


def test_checking_the_data_leaves_little_to_import_after_start(tmp_path):
    script = """
import sys
from pathlib import Path
from mrigui.gui.app import MainWindow, create_application
from mrigui.scans.sample import write_sample_set
from tests.helpers import TINY_DENOISER
application, window = create_application(), MainWindow()
training = window.show_training()
training.setup.form.show_settings(training.setup.form.model.parse({**TINY_DENOISER, "steps": 1}))
training.setup.use_folder(write_sample_set(Path(sys.argv[1])))
while not training.setup.data:
    application.thread().msleep(20), application.processEvents()
before = len(sys.modules)
training.start()
while training.worker:
    application.thread().msleep(20), application.processEvents()
print(len(training.monitor.graphs.runs[0].history["learning_rate"]), len(sys.modules) - before)
window.close()
"""
    root = Path(__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, check=True, cwd=root)
    steps, imported = map(int, done.stdout.split())
    assert steps == 1
    assert imported < 200  # of about a thousand
