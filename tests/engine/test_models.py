import numpy as np
import pytest
import safetensors.numpy

import mrigui
from mrigui.engine.library import add_to_library, delete_model, rename_model, stored_models
from mrigui.engine.models import Blueprint, read_model
from mrigui.engine.training.config import Config
from mrigui.engine.weights import read_weights, save_model
from mrigui.errors import UserError
from mrigui.files import RESOURCES
from mrigui.tasks import find_model, task_of


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "damaged"),
        (lambda content: content[:-10], "cut off"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b'format_version\\":1', b'format_version\\":9'), "update mrigui"),
        (lambda content: content.replace(b"denoise", b"dancing"), "task 'dancing'"),
        (lambda content: safetensors.numpy.save({"a": np.zeros(1)}), "not an mrigui model"),
    ],
)
def test_a_damaged_model_is_refused_by_name(tmp_path, tiny_model, head, damage, cause):
    (tmp_path / "bad.safetensors").write_bytes(damage(tiny_model.read_bytes()))
    with pytest.raises(UserError, match=rf"bad\.safetensors .*{cause}"):
        mrigui.infer(tmp_path / "bad.safetensors", head[1])


@pytest.mark.parametrize("widths", [[8, 9], [10**9, 10**9]])
def test_a_description_that_does_not_fit_the_weights(tmp_path, tiny_model, head, widths):
    model = read_model(tiny_model)
    blueprint = Blueprint(network=model.metadata.blueprint.network | {"widths": widths})
    save_model(
        tmp_path / "a.safetensors", read_weights(model), model.metadata.model_copy(update={"blueprint": blueprint})
    )
    with pytest.raises(UserError, match="do not fit the network"):
        mrigui.infer(tmp_path / "a.safetensors", head[1])


def test_a_trained_model_never_takes_another_models_name(tiny_model, home):
    assert add_to_library(tiny_model, "denoise") == add_to_library(tiny_model, "same run") == "denoise-2"
    (home / "models" / "broken.safetensors").touch()
    models, problems = stored_models()
    assert [model.name for model in models if model.source == "trained"] == ["denoise-2"]
    assert "broken.safetensors" in problems[0]
    with pytest.raises(UserError, match="did you mean denoise"):
        find_model("denoize")


def test_a_run_never_updates_an_imported_copy_of_its_model(tiny_model, home):
    rename_model(find_model(add_to_library(tiny_model, "kept", update=False)), "a-copy")
    assert [add_to_library(tiny_model, "run") for _ in range(2)] == ["run", "run"]
    delete_model(find_model("a-copy"))
    assert [path.name for path in (home / "models").iterdir()] == ["run.safetensors"]


def test_a_model_file_holds_no_path_or_case_name(tiny_model, heads):
    assert heads.name.encode() not in tiny_model.read_bytes()
    assert b"synthetic0" not in tiny_model.read_bytes()


@pytest.mark.parametrize("recipe", sorted((RESOURCES / "models").glob("*.toml")), ids=lambda path: path.stem)
def test_each_bundled_model_is_small_and_has_its_recipe_and_a_full_card(recipe):
    model = find_model(recipe.stem)
    settings, card = task_of(model).training_settings.parse(Config.read(recipe).settings), model.metadata.card
    assert model.path.stat().st_size <= 5_000_000
    assert (card.about, card.credit, card.licence, card.limits) == (
        settings.about,
        settings.credit,
        settings.licence,
        settings.limits,
    )
    of_training = {"reward", "strength", "held_out"}
    of_interpolation = {f"gain_{factor}x" for factor in range(2, 7) if model.name == "slices-fuse"}
    if model.name == "slices-fuse":
        of_interpolation |= {"invented_spots", "gain_two_stacks", "lesion_contrast_two_stacks"}
    assert card.scores.keys() >= task_of(model).metrics.keys() - of_training - of_interpolation
