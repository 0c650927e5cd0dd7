"""Training in several processes, which meet on loopback."""

import multiprocessing
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from mrigui.engine import events
from mrigui.engine.settings import TrainingSettings
from mrigui.engine.training.feeding import Feeder
from mrigui.engine.training.history import read_history
from mrigui.engine.training.learner import Learner
from mrigui.engine.training.runs import Run
from mrigui.engine.training.team import Team, assembled
from mrigui.errors import UserError
from mrigui.tasks import find_task
from tests.cases import CASES, set_up
from tests.engine.toy import Toy, train_toy

CPU = torch.device("cpu")
STEPS = 7
PLAIN = {"optimiser": "sgd", "learning_rate": 0.01, "precision": "float32"}


def weights_after(case, heads, team, batches, steps=STEPS, change=lambda recipe: None):
    torch.manual_seed(0)
    settings, recipe, network = set_up(case, heads, **PLAIN)
    change(recipe)
    with closing(Learner(network, recipe, settings, team, batches)) as learner:
        for step in range(steps):
            learner.step(step, 1)
        curves = learner.collect()
    return {name: tensor.cpu() for name, tensor in network.state_dict().items()}, curves


def train_every_case(heads, team):
    found = {case: team.from_each(weights_after(case, heads, team, 1)) for case in CASES}
    return found | {"one step": team.from_each(weights_after("relaxometry", heads, team, 1, steps=1))}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda(cards=2))])
def test_two_processes_end_with_equal_weights_which_are_those_of_one_process_on_both_batches(heads, device):
    with assembled(TrainingSettings(device=device, processes=2), partial(train_every_case, heads)) as team:
        found = train_every_case(heads, team)
    assert not multiprocessing.active_children()
    tolerance = {"rtol": 0, "atol": 2e-5 if device == "cpu" else 2e-3}
    for case in CASES:
        (first, curves), (second, _) = found[case]
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        alone, own_curves = weights_after(case, heads, Team(team.device), 2)
        learnt = [name for name in alone if not name.endswith(("running_mean", "running_var", "tracked"))]
        torch.testing.assert_close({n: first[n] for n in learnt}, {n: alone[n] for n in learnt}, **tolerance)
        assert curves == [pytest.approx(step, rel=0.01, abs=1e-3) for step in own_curves], case

    def join_both(recipe):
        reuse = find_task("relaxometry").training_settings().reuse
        halves = [Feeder(recipe.batches, 0, CPU, reuse).take(number)[0] for number in range(2)]
        recipe.batches = lambda _: repeat({name: torch.cat([half[name] for half in halves]) for name in halves[0]})

    joined, _ = weights_after("relaxometry", heads, Team(team.device), 1, steps=1, change=join_both)
    torch.testing.assert_close(found["one step"][0][0], joined, **tolerance)


def test_torchrun_resumes_a_run_of_one_process_and_only_the_first_process_speaks(tmp_path, heads, cli):
    settings = "widths=8,8 blocks=1,1 patch=16 accumulate=2 schedule=constant warmup=0 optimiser=sgd device=cpu"
    options = ["--data", heads, *(f"--set={word}" for word in f"{settings} precision=float32 validate_every=3".split())]
    for name, steps in {"whole": 6, "parts": 3}.items():
        assert cli("train", "denoise", "--run", tmp_path / name, *options, f"--set=steps={steps}")[0] == 0
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command = [*torchrun, "-m", "mrigui", "train", "--run-dir", tmp_path / "parts", "--set=steps=6"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert [done.stdout.count(words) for words in ("resuming at step 3", "each of 2 processes", "finished at")] == [
        1
    ] * 3
    whole, parts = Run(tmp_path / "whole"), Run(tmp_path / "parts")
    torch.testing.assert_close(load_file(parts.last), load_file(whole.last), rtol=0, atol=1e-6)
    losses = [read_history(run.history)["loss/error"].values for run in (whole, parts)]
    np.testing.assert_allclose(*losses, rtol=1e-4)
    assert len(list(parts.tensorboard.iterdir())) == 2


def test_the_end_of_torchruns_own_options_is_passed_over(tmp_path, cli):
    assert "holds no run to resume" in cli("--", "train", "--run", tmp_path)[2]


def test_a_run_that_loses_a_process_says_so_and_one_process_resumes_it_with_the_same_steps(tmp_path):
    def kill(event, _):
        if isinstance(event, events.Checkpointed) and event.step == 10:
            multiprocessing.active_children()[0].kill()

    settings = {"steps": 30, "validate_every": 10}
    with pytest.raises(UserError, match="Another process of this run ended"):
        train_toy(tmp_path / "team", steer=kill, processes=2, **settings)
    assert train_toy(tmp_path / "team", processes=1, **settings)[-1].step == 30
    train_toy(tmp_path / "alone", accumulate=2, **settings)
    torch.testing.assert_close(*(load_file(Run(tmp_path / run).last) for run in ("team", "alone")))


class WithOtherData(Toy):
    def load_data(self, source, settings, progress):
        data = super().load_data(source, settings, progress)
        data.report = replace(data.report, cases=data.report.cases * (2 if multiprocessing.parent_process() else 1))
        return data


def test_processes_with_different_data_are_refused(tmp_path):
    with pytest.raises(UserError, match="Process 1 does not have the data that process 0 has: It finds other cases"):
        train_toy(tmp_path / "run", task=WithOtherData, processes=2, steps=2)
    assert not (tmp_path / "run").exists()


def test_more_processes_than_cards_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(UserError, match="more processes than GPUs: this machine has 2"):
        train_toy(tmp_path / "run", device="cuda", processes=3)
