"""A name means one model, and a model is one version of its file."""

import hashlib
import shutil

import numpy as np
import pytest
import torch

from mrigui.engine import weights
from mrigui.engine.control import Control
from mrigui.engine.evaluation import evaluate
from mrigui.engine.events import Validated
from mrigui.engine.library import add_to_library, delete_model, rename_model
from mrigui.engine.models import Blueprint, Metadata, read_model
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import Run, request_run
from mrigui.engine.training.trainer import train
from mrigui.engine.weights import load_network, save_model
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.tasks import find_model, find_task, import_model, install_model, list_models, method_names
from mrigui.workflow.exporting import export_model
from mrigui.workflow.running import Computed, run_model, run_to_end
from tests.engine.toy import Toy, train_toy

DENOISE = find_task("denoise")


def write_denoiser(path, seed=0, run_id=""):
    """A copy of the bundled denoiser, with weights and a step of its own."""
    model, generator = find_model("denoise"), torch.Generator().manual_seed(seed)
    tensors = {
        name: tensor + 1e-3 * torch.randn(tensor.shape, generator=generator)
        for name, tensor in weights.read_weights(model).items()
    }
    save_model(path, tensors, model.metadata.model_copy(update={"run_id": run_id, "step": seed}))
    return path


def own_names():
    models, _ = list_models()
    assert len({model.name.casefold() for model in models}) == len(models)
    return [model.name for model in models if model.source == "trained"]


@pytest.mark.parametrize("name", [*method_names(), "Zero-Filled", "DENOISE"])
def test_a_run_named_like_any_tasks_method_is_listed_under_a_name_of_its_own(tmp_path, name):
    listed = train_toy(tmp_path / name, steps=1)[-1].model
    assert own_names() == [listed] == [f"{name}-2"]
    assert find_model(listed).path.read_bytes() == Run(tmp_path / name).best.read_bytes()


@pytest.mark.parametrize("name", ["zero-filled", "Relaxometry-Fit"])
def test_no_other_way_into_the_library_takes_a_methods_name(tmp_path, name):
    class Importing(Toy):
        def import_model(self, source, destination):
            save_model(destination, {"a": torch.zeros(1)}, Metadata(task="toy", blueprint=Blueprint()))

    assert install_model(write_denoiser(tmp_path / f"{name}.safetensors")) == f"{name}-2"
    assert import_model(Importing(), tmp_path / name) == f"{name}-3"
    assert import_model(Importing(), tmp_path, name) == f"{name}-4"
    with pytest.raises(UserError, match="already"):
        rename_model(find_model(f"{name}-2"), name)


@pytest.mark.parametrize("name", ["zero-filled", "Zero-Filled", "denoise"])
def test_a_file_that_is_stored_under_a_built_in_name_is_reachable(tmp_path, home, name):
    stored = write_denoiser(home / "models" / f"{name}.safetensors", run_id="a")
    neighbour = write_denoiser(home / "models" / f"{name}-trained.safetensors", seed=1)
    contents = {path: path.read_bytes() for path in (stored, neighbour)}
    listed = f"{name}-trained-2"
    assert sorted(own_names()) == [f"{name}-trained", listed]
    assert (find_model(listed).name, find_model(listed).path) == (listed, stored)
    assert find_model(name.lower()).source in ("method", "bundled")
    assert {path: path.read_bytes() for path in (home / "models").iterdir()} == contents

    newer = write_denoiser(tmp_path / "best.safetensors", seed=2, run_id="a")
    assert add_to_library(newer, name) == listed
    assert stored.read_bytes() == newer.read_bytes()
    assert add_to_library(newer, listed, update=False) == f"{listed}-2"
    with pytest.raises(UserError, match="already"):
        rename_model(find_model(f"{listed}-2"), listed)
    delete_model(find_model(f"{listed}-2"))
    rename_model(find_model(listed), "mine")
    assert sorted(own_names()) == sorted([f"{name}-trained", "mine"])


def test_a_name_that_found_a_stored_file_still_does(home):
    stored = write_denoiser(home / "models" / "Zero-Filled.safetensors")
    assert find_model("Zero-Filled").path == stored


@pytest.fixture
def replaced(tmp_path):
    """A model as it was listed, whose file now holds other weights."""
    model = read_model(write_denoiser(tmp_path / "model.safetensors", seed=1))
    write_denoiser(model.path, seed=2)
    return model


def test_a_run_uses_the_file_as_it_is_and_records_the_hash_of_what_ran(replaced, head):
    def run(model):
        return run_model(model, Case("head", (head[1],)), DENOISE.inference_settings(device="cpu"), Control())

    ran = replaced.path.read_bytes()
    expected = run_to_end(run(read_model(replaced.path))).result.outputs["denoised"]
    events = run(replaced)
    assert not isinstance(next(events), Computed)
    write_denoiser(replaced.path, seed=3)
    computed = run_to_end(events)
    np.testing.assert_array_equal(computed.result.outputs["denoised"].voxels, expected.voxels)
    assert computed.provenance.model_sha256 == hashlib.sha256(ran).hexdigest() != replaced.sha256()


def test_a_replaced_file_loads_and_exports(tmp_path, replaced):
    expected = weights.read_weights(read_model(replaced.path))
    torch.testing.assert_close(weights.read_weights(replaced), expected, rtol=0, atol=0)
    torch.testing.assert_close(dict(load_network(replaced, DENOISE.network).state_dict()), expected, rtol=0, atol=0)
    export_model(DENOISE, replaced, tmp_path / "out.onnx")
    assert read_model(replaced.path).metadata.weights_sha256.encode() in (tmp_path / "out.onnx").read_bytes()


def test_a_replaced_file_is_evaluated_with_its_own_description(tmp_path, replaced, heads):
    class Watching(type(DENOISE)):
        def score(self, model, *others):
            assert model.metadata.step == 2
            return super().score(model, *others)

    (tmp_path / "test").mkdir()
    shutil.copy(min((heads / "images").rglob("*.nii*")), tmp_path / "test")
    settings = DENOISE.inference_settings(device="cpu")
    assert len(evaluate(Watching(), replaced, tmp_path / "test", settings, None, Control()).cases) == 1


def test_a_file_of_another_task_is_not_exported_in_a_models_place(tmp_path, replaced):
    shutil.copy(find_model("hippocampus").path, replaced.path)
    with pytest.raises(UserError, match="another task"):
        export_model(DENOISE, replaced, tmp_path / "out.safetensors")


def test_the_bytes_that_were_checked_are_the_ones_installed(replaced, monkeypatch):
    def load_then_damage(model, build):
        load_network(model, build)
        replaced.path.write_bytes(checked[:-1] + bytes([checked[-1] ^ 1]))

    checked = replaced.path.read_bytes()
    monkeypatch.setattr(weights, "load_network", load_then_damage)
    assert find_model(install_model(replaced.path)).path.read_bytes() == checked


def test_a_run_starts_from_the_version_that_it_was_asked_for(tmp_path):
    train_toy(tmp_path / "first", steps=5)
    scores = find_model("first").metadata.card.scores
    wanted = Config({"device": "cpu", "steps": 1, "start_from": "first"}, "toy", tmp_path / "data")
    request = request_run(tmp_path / "second", wanted, lambda _: Toy())
    train_toy(tmp_path / "first", steps=40)
    assert find_model("first").metadata.card.scores != scores
    seen = []
    train(request, seen.append, Control())
    assert next(event for event in seen if isinstance(event, Validated)).metrics == scores
