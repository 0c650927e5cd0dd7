"""Sweeps, folds and ensembles, and the study that docs/for-researchers.md walks through."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from mrigui.engine import events
from mrigui.engine.control import Control
from mrigui.engine.models import read_model
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import Run
from mrigui.engine.weights import load_network
from mrigui.errors import UserError
from mrigui.scans.datasets.splitting import Fold, in_fold
from mrigui.tasks import find_model, find_task, list_models
from mrigui.workflow.sweeps.events import RunBegan
from mrigui.workflow.sweeps.plan import plan_sweep, variations
from mrigui.workflow.sweeps.tables import SettingValue, runs_table
from mrigui.workflow.sweeps.training import train_sweep
from tests.helpers import BLOB_AFFINE, blobs, save_nifti, write_blobs

DOCS = Path(__file__).parents[2] / "docs"
TINY = {"steps": "2", "validate_every": "2", "width": "2", "depth": "2", "precision": "float32"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_blobs(tmp_path_factory.mktemp("blobs"), cases=4)


def planned(folder, data, *vary, **settings):
    return plan_sweep(folder, Config(TINY | settings, "segment", data), variations(vary))


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_each_subject_is_in_one_fold_whatever_the_order():
    subjects = [f"p{number}" for number in range(11)]
    folds = [in_fold(subjects, Fold(number, 3)) for number in (1, 2, 3)]
    assert sorted(subject for fold in folds for subject in fold) == sorted(subjects)
    assert list(map(len, folds)) == [4, 4, 3]
    assert in_fold(subjects[::-1] * 2, Fold(2, 3)) == folds[1]
    with pytest.raises(UserError, match="only 11 subjects"):
        in_fold(subjects, Fold(1, 12))


def test_a_sweep_resumes_where_it_was_and_its_folds_become_their_mean(data, tmp_path):
    sweep = planned(tmp_path / "study", data, "seed=1,2", folds="2")
    control = Control()
    began = []

    def interrupt_the_second(run, event):
        if isinstance(event, RunBegan):
            began.append(run.folder.name)
        if len(began) == 2 and isinstance(event, events.Started):
            control.cancel()

    assert not train_sweep(sweep, interrupt_the_second, control).is_whole
    began.append("then")
    outcome = train_sweep(plan_sweep(tmp_path / "study", Config(), {}), interrupt_the_second, Control())
    names = [f"study_seed-{seed}_fold-{fold}" for seed in (1, 2) for fold in (1, 2)]
    assert began == [*names[:2], "then", *names[1:]]
    assert outcome.listed == ["study_seed-1", "study_seed-2"]
    assert [model.name for model in list_models()[0] if model.source == "trained"] == outcome.listed

    seen = [read_model(run.best).metadata.seen for run in sweep.runs()]
    assert seen[0] == seen[2], "the seed leaves the folds alone"
    assert seen[0].training == seen[1].validation
    build = find_task("segment").network
    images = torch.randn(1, 2, 8, 8, 8)
    folds = [load_network(read_model(run.best), build)(images) for run in sweep.runs()[:2]]
    torch.testing.assert_close(load_network(find_model("study_seed-1"), build)(images), (folds[0] + folds[1]) / 2)

    runs = rows_of(tmp_path / "study/runs.csv")
    assert list(runs[0])[:3] == ["run", "fold", "seed"]
    losses = [float(run["loss"]) for run in runs[:2]]
    first = rows_of(tmp_path / "study/summary.csv")[0]
    assert [float(first["loss"]), float(first["loss SD"])] == pytest.approx(
        [np.mean(losses), np.std(losses, ddof=1)], abs=2e-5
    )

    board = EventAccumulator(str(sweep.runs()[2].tensorboard)).Reload()
    [content] = board.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["seed"].number_value == 2
    assert board.Scalars("best/loss")[-1].value == pytest.approx(float(runs[2]["loss"]), abs=1e-4)


def test_two_devices_train_a_run_each_and_a_failure_stops_no_other(cli, data, tmp_path):
    sets = [word for item in TINY.items() for word in ("--set", "=".join(item))]
    words = ("sweep", "segment", "--data", data, "--run", tmp_path / "two", "--devices", "cpu,cpu", *sets)
    status, output, errors = cli(*words, "--vary", "best_metric=dice,nothing", "--set", "keep_checkpoints=0")
    assert status == 2
    assert "error: two_best_metric-nothing: " in errors
    assert "run 1: step 2: " in output
    assert [row["runs"] for row in rows_of(tmp_path / "two/summary.csv")] == ["1", "0"]


@pytest.mark.parametrize(
    ("vary", "settings", "cause"),
    [
        ([], {}, "this one has 1"),
        (["seed=1"], {}, "two values or more"),
        (["seed=1,x"], {}, "Setting seed cannot be 'x'"),
        (["sead=1,2"], {}, "did you mean seed"),
        (["learning_rate=0.01,1e-2"], {}, "same value twice"),
        (["seed=1,2", "seed=3,4"], {}, "varied twice"),
        (["fold=1,2"], {"folds": "2"}, "trains each of its folds"),
        ([f"seed={','.join(map(str, range(600)))}"], {"folds": "2"}, "this one has 1200"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(data, tmp_path, vary, settings, cause):
    with pytest.raises(UserError, match=cause):
        planned(tmp_path / "study", data, *vary, **settings)
    assert not (tmp_path / "study").exists()


def test_the_same_command_resumes_and_another_is_refused(data, tmp_path):
    first = planned(tmp_path / "study", data, "patch=8,8,8;16,16,8")
    assert first.varied == {"patch": [[8, 8, 8], [16, 16, 8]]}
    assert planned(tmp_path / "study", data, "patch=8,8,8;16,16,8") == first
    with pytest.raises(UserError, match="holds another sweep"):
        planned(tmp_path / "study", data, "patch=8,8,8;16,16,16")


def test_a_table_of_runs_has_settings_as_they_were_typed_and_paths_without_their_folders(tmp_path):
    runs = [Run(tmp_path / name) for name in "ab"]
    for run, rate in zip(runs, (0.0101, 0.0102), strict=True):
        settings = {"learning_rate": rate, "network": f"{tmp_path / run.folder.name}.py:Net"}
        Config(settings, "segment", tmp_path, run_id="1").write(run.config)
    _, first, _ = runs_table(runs)
    assert first == ["a", 0.0101, "a.py:Net"]
    assert isinstance(first[1], SettingValue)


def test_the_researchers_guide_in_small(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_net.py").write_bytes((DOCS / "examples/my_net.py").read_bytes())
    for number in range(1, 13):
        scans, labels = blobs(number, shape=(16, 16, 16))
        folder = tmp_path / "hippocampus" / ("train" if number <= 6 else "validation")
        save_nifti(folder / f"images/case{number}.nii.gz", scans["FLAIR"] - scans["T1"] / 2, BLOB_AFFINE)
        save_nifti(folder / f"labels/case{number}.nii.gz", labels, BLOB_AFFINE)
    guide = (DOCS / "for-researchers.md").read_text("utf-8").replace("\\\n", "").replace("steps=300", "steps=30")
    commands = [shlex.split(line)[1:] for line in guide.splitlines() if line.startswith("mrigui ")]
    assert [words[0] for words in commands] == ["check", "train", "sweep", "runs", "evaluate"]
    for words in commands:
        quicker = ["--set", "validate_every=30"] if words[0] in ("train", "sweep") else []
        status, _, errors = cli(*words, *quicker)
        assert status == 0, errors
    assert "study_learning_rate-0.01_fold-3" in (tmp_path / "curves.svg").read_text("utf-8")
    assert r"Dice & study\_learning\_rate-0.01 & 6 & " in (tmp_path / "table.tex").read_text("utf-8")
    assert (tmp_path / "panels.pdf").read_bytes().startswith(b"%PDF")
    found = json.loads(cli(*commands[-1], "--json")[1])
    assert found["mean"]["metrics"]["dice"] > 0.7
    assert found["warnings"] == []
