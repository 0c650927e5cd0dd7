"""The tables that are saved with label results."""

import csv
import itertools

import numpy as np
import pytest

import mrigui
from mrigui.scans.labels import label_colour
from mrigui.tasks import TASKS
from mrigui.workflow.queue import Format, Queue
from tests.brains import BLOCKS, OTHER_BLOCKS, Blocks, BlockSettings, block_brain, save_as_scan
from tests.helpers import write_series
from tests.workflow.test_saved_results import killed_after, names, run

RESULT = ["T1_labels.json", "T1_labels.nii.gz", "T1_volumes.csv"]
RENAMED = ["T1_labels_old-1.json", "T1_labels_old-1.nii.gz", "T1_volumes_old-1.csv"]


@pytest.fixture(autouse=True)
def blocks_task(monkeypatch):
    monkeypatch.setitem(TASKS, "blocks", Blocks())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def scan(tmp_path):
    return save_as_scan(tmp_path / "in/T1.nii", block_brain().voxels)


@pytest.fixture
def small(tmp_path):
    """It has only a right hippocampus, of 0.12 mL."""
    return save_as_scan(tmp_path / "small/T1.nii", np.full((4, 5, 6), 53, np.uint8))


def rows_of(path, key="structure"):
    return {row[key]: row for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())}


def right_hippocampus(path):
    return rows_of(path)["Right-Hippocampus"]["mL"]


def test_the_table_is_part_of_the_result(scan, out):
    assert run(scan, out, BLOCKS).written == [out / "T1_labels.nii.gz"]
    assert (names(out), right_hippocampus(out / "T1_volumes.csv")) == (RESULT, "0.6")
    assert (out / "T1_volumes.csv").read_text("utf-8-sig").startswith("structure,label,voxels,mL,")
    assert run(scan, out, BLOCKS).done_before
    assert not run(scan, out, BLOCKS, cut_off="Right-Hippocampus").done_before
    assert (names(out), right_hippocampus(out / "T1_volumes.csv")) == (RESULT, "")
    (out / "T1_volumes.csv").unlink()
    assert not run(scan, out, BLOCKS, cut_off="Right-Hippocampus").done_before
    assert names(out) == RESULT


def test_a_table_is_renamed_with_its_labels_and_one_that_was_edited_is_kept(scan, small, out):
    run(small, out, BLOCKS)
    run(scan, out, BLOCKS)
    assert names(out) == sorted(RESULT + RENAMED)
    assert right_hippocampus(out / "T1_volumes_old-1.csv") == "0.12"
    (out / "T1_volumes.csv").write_text("my remarks")
    assert not run(scan, out, BLOCKS).done_before
    assert (out / "T1_volumes_old-2.csv").read_text() == "my remarks"
    assert right_hippocampus(out / "T1_volumes.csv") == "0.6"


def test_a_table_of_unknown_origin_is_kept(scan, out):
    out.mkdir()
    (out / "T1_volumes.csv").write_text("mine")
    (out / "T1_volumes.json").write_text("also mine")
    run(scan, out, BLOCKS)
    assert names(out) == [*RESULT, "T1_volumes.json", "T1_volumes_old-1.csv"]
    assert (out / "T1_volumes_old-1.csv").read_text() == "mine"


@pytest.mark.parametrize("model", [BLOCKS, OTHER_BLOCKS])
def test_a_kill_at_any_point_keeps_each_table_with_its_labels(small, tmp_path, model):
    for changes in itertools.count():
        out = tmp_path / f"out{changes}"
        run(small, out, BLOCKS)
        if not killed_after(changes, lambda out=out: run(small, out, model, cut_off="Right-Hippocampus")):
            break
        run(small, out, model, cut_off="Right-Hippocampus")
        tables = {path.name: right_hippocampus(path) for path in out.glob("*.csv")}
        assert tables == {"T1_volumes.csv": ""} | ({} if model is BLOCKS else {"T1_volumes_old-1.csv": "0.12"})
    assert changes > 6


def test_both_formats_share_a_table_that_is_no_input_in_the_scans_folder(tmp_path):
    study = tmp_path / "study"
    write_series(study, slices=3)
    first = [run(study, study, BLOCKS, output_format).done_before for output_format in reversed(Format)]
    again = [run(study, study, BLOCKS, output_format).done_before for output_format in Format]
    assert (first, again) == ([False, False], [True, True])
    assert [path.name for path in study.glob("*.csv")] == ["study_volumes.csv"]


def test_a_queue_has_one_table_with_a_row_for_each_case(scan, small, out, tmp_path, cli):
    run(scan, out, BLOCKS)
    bad = tmp_path / "=bad.nii"
    bad.write_text("no scan")
    for _ in range(2):
        _, printed, _ = cli("infer", "blocks", scan, bad, small, "-o", out)
        assert printed.splitlines()[-1] == f"table of all the cases: {out / 'volumes.csv'}"
    rows = rows_of(out / "volumes.csv", "case")
    columns = ("status", "Right-Hippocampus mL", "Hippocampus asymmetry_percent", "Lesions count", "warnings")
    assert {case: [row[column] for column in columns] for case, row in rows.items()} == {
        "T1": ["done", "0.6", "50.0", "4", ""],
        "'=bad": ["failed", "", "", "", ""],
        "T1-2": ["done, with warnings", "0.12", "-200.0", "0", "'=There is no ventricle."],
    }
    assert not (out / "volumes_old-1.csv").exists()
    _, _, notes = cli("infer", "blocks", scan, small, "-o", out, "--set", "cut_off=Right-Hippocampus")
    assert "renamed to volumes_old-1.csv" in notes
    assert rows_of(out / "volumes_old-1.csv", "case") == rows
    row = rows_of(out / "volumes.csv", "case")["T1"]
    assert (row["Right-Hippocampus mL"], "Right-Hippocampus: cut off" in row["notes"]) == ("", True)


def test_a_queues_table_leaves_an_input_of_its_name_alone(scan, small, out):
    out.mkdir()
    (out / "volumes.csv").write_text("an input")
    queue = Queue(BLOCKS, BlockSettings(), [scan, small, out / "volumes.csv"], out)
    list(queue.run())
    assert (queue.table, (out / "volumes.csv").read_text()) == (out / "volumes-2.csv", "an input")


def test_the_api_saves_the_same_table_and_the_names_that_give_the_colours(scan, out, tmp_path):
    run(scan, out, BLOCKS, cut_off="Brain-Stem")
    labels = mrigui.infer("blocks", scan, cut_off="Brain-Stem")["labels"]
    mrigui.save(labels, tmp_path / "api/T1_labels.nii.gz")
    assert names(tmp_path / "api") == RESULT
    [reopened] = mrigui.open_case(tmp_path / "api/T1_labels.nii.gz").volumes
    assert label_colour(17, reopened.labels) == (220, 216, 20)
    mrigui.save(reopened, tmp_path / "copy.nii")
    for path in (tmp_path / "api/T1_volumes.csv", tmp_path / "copy_volumes.csv"):
        assert path.read_bytes() == (out / "T1_volumes.csv").read_bytes()
