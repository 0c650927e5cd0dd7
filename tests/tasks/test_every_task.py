"""What each task must do, whatever it computes."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import mrigui
from mrigui.engine.history import read_history
from mrigui.engine.runs import Run
from mrigui.engine.task import DataSource
from mrigui.tasks import TASKS
from tests.helpers import TINY_DENOISER, TINY_SEGMENTER
from tests.kspace import TINY_AGENT, TINY_UNROLLED

pytestmark = pytest.mark.filterwarnings("ignore:Among the")
CASES = {
    "denoise": ("denoise", TINY_DENOISER),
    "segment": ("segment", TINY_SEGMENTER),
    "reconstruct": ("reconstruct", TINY_UNROLLED | {"multi_coil_share": 0.5}),
    "pixel-rl": ("pixel-rl", TINY_AGENT | {"warmup_episodes": 2}),
    "diffusion": ("diffusion", TINY_UNROLLED | {"slices_per_scan": 4}),
    "oracle": ("diffusion", TINY_UNROLLED | {"slices_per_scan": 4, "loss": "oracle"}),
    "interpolate": ("slices", TINY_DENOISER | {"loss": "l1+ssim"}),
    "fuse": ("slices", TINY_DENOISER | {"mode": "fuse"}),
    "relaxometry": ("relaxometry", TINY_DENOISER),
    "flow": ("relaxometry", TINY_DENOISER | {"architecture": "hierarchy-flow"}),
}
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")),
]


def test_every_task_is_covered():
    assert {task for task, _ in CASES.values()} == TASKS.keys()


@pytest.mark.parametrize("case", CASES)
def test_a_step_leaves_no_tensor_on_the_cpu_and_reads_none_back(heads, case):
    """The meta device holds no values, so either fault raises, as a stray tensor would on a GPU."""
    task, settings = TASKS[CASES[case][0]], TASKS[CASES[case][0]].training_settings.parse(CASES[case][1])
    data = task.load_data(DataSource(heads), settings, lambda _: None)
    blueprint = task.blueprint(data, settings, None)
    recipe, network = task.recipe(data, settings, blueprint), task.network(blueprint).to("meta")
    for step in range(2):
        batch = {name: tensor.to("meta") for name, tensor in recipe.batch(np.random.default_rng(step)).items()}
        assert {term.device.type for term in recipe.losses(network, batch, step).terms.values()} == {"meta"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_mixed_precision_gives_nearly_the_first_loss_of_float32(tmp_path, heads, case, device):
    task, tiny = CASES[case]
    losses = []
    for precision in ("float32", "mixed"):
        mrigui.train(
            task,
            heads,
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


@pytest.mark.parametrize("case", ["reconstruct", "pixel-rl", "diffusion", "interpolate", "relaxometry"])
def test_a_run_in_two_parts_ends_bit_for_bit_as_one(tmp_path, heads, case):
    task, settings = CASES[case][0], CASES[case][1] | {"schedule": "constant", "warmup": 0, "validate_every": 9}
    for run, budgets in {"whole": (4,), "parts": (2, 4)}.items():
        for steps in budgets:
            mrigui.train(task, heads, tmp_path / run, steps=steps, **settings)
    torch.testing.assert_close(*(load_file(Run(tmp_path / run).last) for run in ("whole", "parts")), rtol=0, atol=0)
