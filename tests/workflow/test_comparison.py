"""Models compared on the same cases, and the notebook's functions."""

import csv

import numpy as np
import pytest

import mrigui
from mrigui.engine.evaluation import Evaluation
from mrigui.engine.task import Scored
from mrigui.tasks import find_task
from mrigui.workflow.papers.comparison import Comparison
from mrigui.workflow.papers.saving import export
from tests.helpers import TINY_SEGMENTER, write_blobs
from tests.kspace import head_slices, scanned


def compared(**scores):
    evaluations = {}
    for model, values in scores.items():
        cases = [Scored(f"case{index}", {"dice": value}, {}, {}, {}) for index, value in enumerate(values) if value]
        evaluations[model] = Evaluation(cases[::-1] if evaluations else cases, [])
    return Comparison(find_task("segment"), evaluations)


def test_a_small_gain_in_every_case_is_found_by_pairing_the_cases_by_name():
    first = np.linspace(0.3, 0.9, 8)
    comparison = compared(first=first, second=first + np.linspace(0.01, 0.02, 8), same=first)
    reference, second, same = comparison.summaries
    assert (reference.mean, reference.sd) == pytest.approx((0.6, 0.20996), abs=1e-5)
    assert (second.difference, second.p) == pytest.approx((0.015, 2 / 2**8))
    assert (same.p, comparison.warnings) == (1, [])


def test_the_interval_is_that_of_the_mean():
    scores = np.random.default_rng(0).normal(0.8, 0.1, 400)
    [summary] = compared(one=scores).summaries
    margin = 1.96 * scores.std() / 20
    assert (summary.low, summary.high) == pytest.approx((scores.mean() - margin, scores.mean() + margin), abs=4e-4)


def test_cases_that_one_model_lacks_or_fails_are_left_out_for_all_with_a_warning():
    comparison = compared(first=[0.1, 0.2, 0.3, 0.5], second=[None, np.nan, 0.4, 0.6])
    assert [(each.cases, round(each.mean, 5)) for each in comparison.summaries] == [(2, 0.4), (2, 0.5)]
    only, few, flattered = comparison.warnings
    assert ("Only 3 cases" in only, "too few" in few, "flatters" in flattered) == (True, True, True)


def test_a_models_name_stays_text_in_every_table(tmp_path):
    comparison = compared(**{"=a|b_c": [0.5, 0.7], r"\input{x}&%": [0.6, 0.9]})
    for suffix in ("csv", "md", "tex"):
        export(comparison, tmp_path / f"table.{suffix}")
    first = next(csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))
    assert (first["model"], first["mean"], first["p"]) == ("'=a|b_c", "0.6", "")
    assert r"| Dice | =a\|b\_c | 2 | 0.600 ± 0.141 | 0.500 to 0.700 |" in (tmp_path / "table.md").read_text("utf-8")
    assert r"\textbackslash{}input\{x\}\&\% & 2 & 0.750 $\pm$ 0.212" in (tmp_path / "table.tex").read_text("utf-8")


def test_a_wrong_export_or_a_model_of_another_kind_is_refused_before_scoring(cli, tmp_path):
    assert "should end in .csv" in cli("evaluate", "hippocampus", tmp_path, "--export", "table.docx")[2]
    assert "no score in common" in cli("evaluate", "hippocampus", tmp_path, "--against", "denoise")[2]


def test_a_notebook_trains_with_progress_lists_and_evaluates(blob_model, tmp_path):
    data = write_blobs(tmp_path / "data", cases=3)
    calls = []
    mrigui.train(
        "segment", data, tmp_path / "short", progress=lambda *call: calls.append(call), steps=3, **TINY_SEGMENTER
    )
    step, share, values = calls[-1]
    assert (step, share, {"loss/total", "validation/dice"} <= values.keys()) == (3, 1, True)
    assert {model["name"]: model["task"] for model in mrigui.models()}["short"] == "segment"
    with pytest.warns(UserWarning, match="also a training case|too few|also a validation case|flatters"):
        found = mrigui.evaluate(blob_model, data, against="short")
    good, poor = (each for each in found["summary"] if each["metric"] == "dice")
    assert (good["model"], good["mean"] > 0.85, poor["difference"] < -0.1) == ("blobs", True, True)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_array_gives_what_its_file_gives(tmp_path):
    kspace = scanned(head_slices(1, 4.0), 4)[0]
    np.save(tmp_path / "raw.npy", kspace)
    expected = mrigui.infer("zero-filled", tmp_path / "raw.npy")["reconstruction"].voxels
    np.testing.assert_array_equal(mrigui.infer("zero-filled", kspace)["reconstruction"].voxels, expected)
    noisy = expected[..., 0] + np.random.default_rng(0).normal(0, 0.05 * expected.max(), expected.shape[:2])
    assert mrigui.infer("denoise", noisy)["denoised"].shape == expected.shape
    for wrong in (3, [1, 2], None, [["a"]]):
        with pytest.raises(mrigui.UserError, match="array of numbers"):
            mrigui.infer("denoise", wrong)
