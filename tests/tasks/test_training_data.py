"""What a run makes of awkward data and configs, and what it then says of its model."""

import json
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

import mrigui
from mrigui.engine.models import Blueprint, read_model
from mrigui.engine.task import DataSource
from mrigui.engine.training.config import Config
from mrigui.engine.training.path_settings import with_absolute_paths
from mrigui.scans.datasets.signatures import KnownScans
from mrigui.scans.datasets.splitting import held_out
from mrigui.tasks import TASKS, find_model
from tests.cases import CASES, set_up
from tests.helpers import BLOB_AFFINE, TINY_DENOISER, TINY_SEGMENTER, blobs, save_nifti, stored_as, write_blobs
from tests.tasks.test_segment_data import load

SEGMENT = TASKS["segment"]


def names(cases):
    return {case.name for case in cases}


def empty_labels(folder, cases):
    for name in cases:
        save_nifti(folder / f"labels/{name}.nii.gz", 0 * blobs(0)[1], BLOB_AFFINE)


def save_again(source, target):
    """The same scan in another axis order and data type."""
    image = stored_as(nib.load(source), "SLA")
    image.set_data_dtype("int16")
    target.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, target)


def test_files_in_another_axis_order_or_with_a_slope_give_the_same_case(tmp_path):
    write_blobs(tmp_path, cases=1)
    labels = np.array([0.0, 17, 2035])[blobs(1)[1]]
    save_nifti(tmp_path / "labels/case1.nii.gz", labels, BLOB_AFFINE)
    [before] = load(tmp_path).training
    save_again(tmp_path / "labels/case1.nii.gz", tmp_path / "labels/case1.nii.gz")
    nib.save(stored_as(nib.load(tmp_path / "images/case1_T1.nii.gz"), "PIR"), tmp_path / "images/case1_T1.nii.gz")
    [after] = load(tmp_path).training
    np.testing.assert_array_equal(after.labels, labels)
    np.testing.assert_array_equal(after.images, before.images)


def test_the_label_file_and_folder_that_are_used_are_named(tmp_path):
    write_blobs(tmp_path, cases=1)
    save_nifti(tmp_path / "labels/case1_mask.nii.gz", np.minimum(blobs(1)[1], 1), BLOB_AFFINE)
    (tmp_path / "masks").mkdir()
    data = load(tmp_path)
    assert list(data.inputs.labels) == [1]
    assert data.report.problems == (
        f"{tmp_path / 'labels/case1.nii.gz'} is a second label file of its case: case1_mask.nii.gz is used instead.",
        f"{tmp_path / 'masks'} is a second folder of labels: labels/ is used instead.",
    )


def test_validation_gets_a_structure_unless_the_run_began_without(tmp_path, blob_model):
    plain = held_out(names(load(write_blobs(tmp_path)).report.cases), 0.2, 0)
    empty_labels(tmp_path, plain)
    data = load(tmp_path)
    assert (set(data.validation[0].centres), data.report.warnings) == ({1, 2}, ())

    def resumed(model):
        source = DataSource(tmp_path, start=model, resumes=True)
        return SEGMENT.load_data(source, SEGMENT.training_settings(), lambda _: None)

    model = read_model(blob_model)
    assert names(resumed(model).validation) == names(data.validation)
    released = Blueprint(**model.metadata.blueprint.model_dump() | {"training": {"batch_size": 2}})
    as_released = resumed(replace(model, metadata=model.metadata.model_copy(update={"blueprint": released})))
    assert names(as_released.validation) == plain
    assert "hold no structure" in as_released.report.warnings[0]


def test_the_scored_cases_hold_each_structure_and_the_card_counts_them(tmp_path):
    data = write_blobs(tmp_path / "data", cases=7)
    validation = tmp_path / "validation"
    for file in sorted(data.glob("*/case[4-7]*")):
        (validation / file.parent.name).mkdir(parents=True, exist_ok=True)
        file.rename(validation / file.relative_to(data))
    empty_labels(validation, ["case4", "case6", "case7"])
    best = mrigui.train("segment", data, tmp_path / "run", validation, steps=1, validation_cases=2, **TINY_SEGMENTER)
    card = read_model(best).metadata.card
    assert card.credit == "The user's own scans: 3 for training, 2 for validation, 2 held out but not scored."
    assert (card.scored_on, "dice/label 2" in card.scores) == ("2 of its validation scans", True)


@pytest.mark.parametrize(
    ("case", "scored"),
    [("denoise", 5), ("reconstruct", 5), ("pixel-rl", 5), ("diffusion", 5), ("fuse", 5), ("relaxometry", 3)],
)
def test_each_task_counts_its_scored_cases_and_knows_a_copy(tmp_path, case, scored):
    for number in range(10):
        save_nifti(tmp_path / f"scan{number}.nii", blobs(number)[0]["T1"])
    settings, recipe, _ = set_up(case, tmp_path, validation_share=0.9)
    assert recipe.scored_cases == scored
    save_again(tmp_path / "scan3.nii", tmp_path / "other/copy.nii")
    report = TASKS[CASES[case][0]].load_data(DataSource(tmp_path, tmp_path / "other"), settings, lambda _: None).report
    [scan] = [case for case in report.cases if case.name == "scan3"]
    assert KnownScans(scan.signatures).hold(report.cases[-1].signatures)


def test_a_copy_of_a_training_case_is_found_in_validation_and_by_evaluation(tmp_path, heads, cli):
    first, second, third, fourth = sorted((heads / "images").glob("*.nii.gz"))
    for folder, scans in {"data": [first], "validation": [first, second], "test": [first, second, third]}.items():
        for number, scan in enumerate(scans):
            save_again(scan, tmp_path / folder / f"{folder}{number}.nii")
    shutil.copyfile(fourth, tmp_path / "data/more.nii.gz")
    with pytest.warns(UserWarning, match=r"1 case of the 2 for validation .* \(validation0 is data0\)"):
        best = mrigui.train(
            "denoise", tmp_path / "data", tmp_path / "run", tmp_path / "validation", steps=1, **TINY_DENOISER
        )
    model = read_model(best)
    assert "scores are too good" in model.metadata.card.limits
    _, output, errors = cli("evaluate", best, tmp_path / "test", "-o", tmp_path / "scores", "--json")
    marks = [line.split(",")[-1] for line in (tmp_path / "scores/scores.csv").read_text().splitlines()]
    assert marks == ["warning", "also a training case", "also a validation case", "", ""]
    trained_on, chosen_on = json.loads(output)["warnings"]
    assert ["(test0)" in trained_on, "(test1)" in chosen_on] == [True, True]
    assert f"warning: {trained_on}" in errors


def test_fine_tuning_knows_what_its_start_was_trained_on_and_names_what_it_keeps(tmp_path, blob_model):
    trained_on = blob_model.parent.parent / "data"
    settings = TINY_SEGMENTER | {"steps": 1, "start_from": str(blob_model), "width": 3}
    with pytest.warns(UserWarning, match="start_from|goes on from") as caught:
        best = mrigui.train("segment", trained_on, tmp_path / "run", seed=1, validation_share=0.5, **settings)
    overlap, unused, *_ = (str(warning.message) for warning in caught)
    assert "training case of the model that this run goes on from" in overlap
    assert unused == "Setting width is not used, since the model in start_from keeps its own."
    assert set(read_model(best).metadata.seen.training) >= set(read_model(blob_model).metadata.seen.training)


@pytest.mark.parametrize(
    ("task", "name", "typed", "is_path"),
    [
        ("slices", "forward_model", "fuse.safetensors", True),
        ("slices", "forward_model", "slices-fuse", False),
        ("slices", "start_from", "earlier-run", True),
        ("slices", "start_from", "none", False),
        ("relaxometry", "parameters_file", "times", True),
        ("relaxometry", "about", "earlier-run", False),
    ],
)
def test_a_settings_type_says_whether_it_is_a_path(tmp_path, task, name, typed, is_path):
    for folder in ("earlier-run", "slices-fuse"):
        (tmp_path / folder).mkdir()
    values = with_absolute_paths({name: typed}, TASKS[task].training_settings, tmp_path)
    assert values[name] == (str(tmp_path / typed) if is_path else typed)


def test_a_configs_paths_start_from_its_folder(tmp_path, heads, cli):
    start = shutil.copyfile(find_model("denoise").path, tmp_path / "start.safetensors")
    Config({"start_from": start.name, "steps": 1, "patch": 16}, "denoise", heads).write(tmp_path / "mine.toml")
    assert cli("train", "--config", tmp_path / "mine.toml", "--run", tmp_path / "run")[0] == 0
    assert Config.read(tmp_path / "run/config.toml").settings["start_from"] == str(start)
