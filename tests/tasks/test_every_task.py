"""What each task must do, whatever it computes."""

import shutil
from contextlib import closing

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import mrigui
from mrigui.engine import events
from mrigui.engine.control import Control
from mrigui.engine.training.config import Config
from mrigui.engine.training.history import read_history
from mrigui.engine.training.learner import Learner
from mrigui.engine.training.runs import Run, request_run
from mrigui.engine.training.team import Team
from mrigui.engine.training.trainer import train
from mrigui.tasks import TASKS, find_task
from tests.cases import CASES, data_for, set_up

pytestmark = pytest.mark.filterwarnings("ignore:Among the")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def test_every_task_is_covered():
    assert {task for task, _ in CASES.values()} == TASKS.keys()


@pytest.mark.parametrize("case", CASES)
def test_a_step_leaves_no_tensor_on_the_cpu_and_reads_none_back(heads, case):
    """The meta device holds no values, so either fault raises, as a stray tensor would on a GPU."""
    _, recipe, network = set_up(case, heads)
    network.to("meta")
    for step in range(2):
        state = torch.get_rng_state()
        batch = {name: tensor.to("meta") for name, tensor in recipe.batch(np.random.default_rng(step)).items()}
        assert torch.equal(torch.get_rng_state(), state), "a batch that is drawn ahead must leave torch's numbers alone"
        total = sum(recipe.losses(network, batch, step).terms.values())
        assert total.device.type == "meta"
        network.zero_grad()
        total.backward()
        assert recipe.skips_parameters or all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("case", CASES)
def test_a_step_never_waits_for_the_gpu(heads, monkeypatch, case, half):
    monkeypatch.setattr("mrigui.engine.training.learner.mixed_precision", lambda *_: half)
    settings, recipe, network = set_up(case, heads)
    with closing(Learner(network, recipe, settings, Team(torch.device("cuda:0")), 1)) as learner:
        for step in range(12):
            torch.cuda.set_sync_debug_mode("error" if step >= 6 else "default")
            try:
                learner.step(step, 1)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        assert np.isfinite([value for step in learner.collect() for value in step.values()]).all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_mixed_precision_gives_nearly_the_first_loss_of_float32(tmp_path, heads, case, device):
    task, tiny = CASES[case]
    losses = []
    for precision in ("float32", "mixed"):
        mrigui.train(
            task,
            data_for(case, heads),
            tmp_path / precision,
            **tiny | {"steps": 2, "validate_every": 9, "precision": precision, "device": device},
        )
        history = read_history(Run(tmp_path / precision).history)
        losses.append(
            {
                name: curve.values[0]
                for name, curve in history.items()
                if name.startswith("loss/") and curve.steps[0] == 1
            }
        )
    assert losses[1] == pytest.approx(losses[0], rel=0.1, abs=0.02)


@pytest.mark.parametrize(
    "case", ["brain", "reconstruct", "pixel-rl", "planner", "diffusion", "self-taught", "interpolate", "relaxometry"]
)
def test_a_run_in_two_parts_ends_bit_for_bit_as_one(tmp_path, heads, case):
    task, settings = CASES[case][0], CASES[case][1] | {"schedule": "constant", "warmup": 0, "validate_every": 9}
    for run, budgets in {"whole": (4,), "parts": (2, 4)}.items():
        for steps in budgets:
            mrigui.train(task, data_for(case, heads), tmp_path / run, steps=steps, **settings)
    torch.testing.assert_close(*(load_file(Run(tmp_path / run).last) for run in ("whole", "parts")), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::UserWarning:torch")
@pytest.mark.parametrize(
    ("case", "device"), [("fuse", "cpu"), *(pytest.param(case, "cuda", marks=pytest.mark.cuda) for case in CASES)]
)
def test_a_compiled_run_takes_the_same_steps_and_stores_a_plain_model(tmp_path, heads, case, device):
    task, settings = CASES[case][0], CASES[case][1] | {"steps": 2, "validate_every": 9, "device": device}
    graphs = []

    def noting(graph, _):
        graphs.append(graph)
        return graph.forward

    # Generating code for a CPU takes a minute, and is torch's own affair.
    with torch.compiler.set_stance(force_backend=noting if device == "cpu" else None):
        for compiled in (False, True):
            mrigui.train(
                task,
                data_for(case, heads),
                tmp_path / str(compiled),
                compile=compiled,
                optimiser="sgd",
                precision="float32",
                **settings,
            )
    assert graphs or device == "cuda"
    torch.testing.assert_close(*(load_file(Run(tmp_path / run).last) for run in ("True", "False")), rtol=0, atol=1e-3)


@pytest.mark.parametrize("case", ["denoise", "segment", "reconstruct", "diffusion", "fuse", "relaxometry"])
def test_a_data_file_that_vanishes_is_named_while_reading_and_does_no_harm_later(tmp_path, heads, case):
    data, notices = shutil.copytree(heads, tmp_path / "data"), []
    last = max((data / "images").glob("*.nii.gz"))

    def listener(event):
        if isinstance(event, events.Status) and "1 of" in event.text:
            last.unlink(missing_ok=True)
        if isinstance(event, events.Started):
            shutil.rmtree(data)
        if isinstance(event, events.Notice):
            notices.append(event.text)

    task, tiny = CASES[case]
    request = request_run(tmp_path / "run", Config(tiny | {"steps": 2, "validate_every": 9}, task, data), find_task)
    assert train(request, listener, Control()).step == 2
    assert f"{last} does not exist." in notices
