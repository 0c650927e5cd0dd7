"""GPUs that do not work, or that are too small for a run."""

from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import mrigui
from mrigui.engine import events
from mrigui.engine.hardware import devices, trial
from mrigui.engine.recipe import Losses
from mrigui.engine.settings import TrainingSettings
from mrigui.engine.training.batching import Batching
from mrigui.engine.training.runs import Run
from mrigui.errors import UserError
from mrigui.scans.sample import head_labels, head_scan
from tests.engine.toy import ToyRecipe, train_toy

NO_KERNELS = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be..."


def fitting(most, sizes):
    """A recipe whose memory holds so many samples, and which notes the size of each batch that it finishes."""

    class Fitting(ToyRecipe):
        def batch(self, rng):
            return {"samples": torch.ones(self.batch_size)}

        def losses(self, network, batch, step):
            if len(batch["samples"]) > most:
                network.free.sum().backward()  # a failed step leaves gradients behind
                raise torch.OutOfMemoryError
            sizes.append(len(batch["samples"]))
            return Losses({"prior": (network.free - 3 * batch["samples"]).square().mean()}, group="free")

    return Fitting


def notices(seen):
    return [event.text for event in seen if isinstance(event, events.Notice)]


@pytest.fixture
def cards(monkeypatch):
    """Two cards. One fails with the message that is stored under its name."""
    faults = {}

    def compute_on(device):
        if str(device) in faults:
            raise RuntimeError(faults[str(device)])

    monkeypatch.setattr(devices, "available_devices", lambda: ["cuda:0", "cuda:1", "cpu"])
    monkeypatch.setattr(trial, "_compute_on", compute_on)
    monkeypatch.setattr(trial, "_working", {"cpu"})
    return faults


def test_a_card_without_kernels_is_passed_over_with_the_reason_and_the_fix(cards):
    cards["cuda:0"] = NO_KERNELS
    assert str(devices.choose_device()) == "cuda:1"
    assert "cuda:0 failed a small test (CUDA error: no kernel image is available for execution on the device): " in (
        devices.advice()
    )
    with pytest.raises(
        UserError, match=r"cannot be 'cuda'.*does not cover the card.*-m uv pip install .*--torch-backend="
    ):
        devices.choose_device("cuda")


def test_a_full_card_is_used_once_it_has_room(cards):
    cards["cuda:0"] = cards["cuda:1"] = "CUDA error: out of memory"
    assert str(devices.choose_device()) == "cpu"
    assert "close the programs" in devices.advice()
    cards.clear()
    assert str(devices.choose_device()) == "cuda:0"
    assert devices.advice() == ""


def test_a_batch_that_does_not_fit_is_halved_and_learns_the_same_also_after_resuming(tmp_path):
    settings = {"schedule": "constant", "warmup": 0, "clip": 0}
    sizes = []
    seen = train_toy(tmp_path / "small", fitting(3, sizes), steps=2, **settings)
    assert notices(seen)[-1] == "A batch of 4 did not fit in memory, so each step now adds up 4 batches of 2."
    assert not notices(train_toy(tmp_path / "small", fitting(3, sizes), steps=3, **settings))
    assert sizes == [2] * 12
    train_toy(tmp_path / "large", fitting(8, []), steps=3, **settings)
    torch.testing.assert_close(*(load_file(Run(tmp_path / run).last) for run in ("small", "large")))


def test_the_batches_can_be_changed_on_resuming(tmp_path):
    sizes = []
    train_toy(tmp_path / "run", fitting(8, sizes), steps=1)
    train_toy(tmp_path / "run", fitting(8, sizes), steps=2, batch_size=3, accumulate=2)
    train_toy(tmp_path / "run", fitting(8, sizes), steps=3)
    assert sizes == [8, 3, 3, 3, 3]


def test_a_card_gets_the_larger_batch_unless_one_is_set_or_the_run_began_with_another():
    recipe = SimpleNamespace(batch_size=2, cuda_batch_size=16)
    card = torch.device("cuda")
    unset = TrainingSettings()
    assert Batching.planned(unset, recipe, torch.device("cpu"), 1).batch_size == 2
    assert Batching.planned(unset, recipe, card, 1).batch_size == 16
    assert Batching.planned(TrainingSettings(batch_size=5), recipe, card, 1).batch_size == 5
    released = Batching.of({"batches": 3}, unset, recipe)
    assert (released.batch_size, released.batches, released.follows_from(unset)) == (2, 3, True)


@pytest.fixture
def leave_free():
    """Lets this process take only so many more bytes of the card."""

    def limit(free):
        torch.cuda.empty_cache()
        share = (torch.cuda.memory_reserved() + free) / devices.total_memory(torch.device("cuda:0"))
        torch.cuda.set_per_process_memory_fraction(share)

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.cuda
def test_a_real_card_with_little_memory_trains_in_smaller_batches(tmp_path, heads, leave_free):
    leave_free(2**29)
    run = Run(tmp_path / "run")
    with pytest.MonkeyPatch.context() as patch:
        halved = []
        real = Batching.halved
        patch.setattr(Batching, "halved", lambda batching: halved.append(batching) or real(batching))
        mrigui.train("denoise", heads, run.folder, steps=3, validate_every=9, batch_size=256, device="cuda")
    assert halved
    assert all(weights.isfinite().all() for weights in load_file(run.best).values())


@pytest.mark.cuda
def test_a_real_card_with_little_memory_runs_a_model_in_smaller_tiles(leave_free):
    head = head_scan(head_labels(spacing=1.0), noise=0.05)
    expected = mrigui.infer("denoise", head, device="cuda")["denoised"].voxels
    leave_free(2**26)
    result = mrigui.infer("denoise", head, device="cuda")["denoised"].voxels
    assert abs(result - expected).max() < 0.005 * expected.max()


@pytest.mark.cuda
def test_a_validation_that_does_not_fit_on_the_card_runs_on_the_cpu(tmp_path):
    class Greedy(ToyRecipe):
        def losses(self, network, batch, step):
            return super().losses(network, batch, 0)

        def validate(self, network, tiler):
            if tiler.device.type == "cuda":
                torch.empty(2**42, dtype=torch.uint8, device=tiler.device)
            return super().validate(network, tiler)

    seen = train_toy(tmp_path / "run", Greedy, steps=4, validate_every=2, device="cuda", precision="float32")
    assert notices(seen) == ["Validation did not fit in the GPU's memory, so it runs on the CPU."]
    assert sum(isinstance(event, events.Validated) for event in seen) == 3
