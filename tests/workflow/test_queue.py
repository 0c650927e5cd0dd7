import pytest

from mrigui.engine.control import Cancelled, Control
from mrigui.tasks import find_model, task_of
from mrigui.workflow.queue import Queue
from tests.helpers import ramp, save_nifti


@pytest.fixture
def cases(tmp_path):
    (tmp_path / "bad.nii").write_text("no scan")
    return [save_nifti(tmp_path / "a.nii", ramp()), tmp_path / "bad.nii", save_nifti(tmp_path / "b/a.nii", 2 * ramp())]


def queue_of(cases, control=None, **settings):
    model = find_model("denoise")
    return Queue(
        model,
        task_of(model).inference_settings(**settings),
        cases,
        cases[0].parent / "out",
        control=control or Control(),
    )


def statuses(queue):
    return ["failed" if each.problems else "skipped" if each.done_before else "run" for each in queue.run()]


def test_an_interrupted_queue_goes_on_past_a_bad_case_without_redoing_a_finished_one(cases):
    outcomes = queue_of(cases, control := Control()).run()
    [first] = next(outcomes).written
    control.cancel()
    with pytest.raises(Cancelled):
        next(outcomes)
    written_at = first.stat().st_mtime_ns
    assert statuses(queue_of(cases)) == ["skipped", "failed", "run"]
    assert first.stat().st_mtime_ns == written_at
    assert sorted(path.name for path in first.parent.glob("*.gz")) == ["a-2_denoised.nii.gz", "a_denoised.nii.gz"]


def test_a_case_is_run_again_when_its_input_its_settings_or_its_result_has_changed(cases):
    statuses(queue_of(cases))
    save_nifti(cases[0], 3 * ramp())
    assert statuses(queue_of(cases)) == ["run", "failed", "skipped"]
    (cases[0].parent / "out/a-2_denoised.nii.gz").unlink()
    assert statuses(queue_of(cases)) == ["skipped", "failed", "run"]
    assert statuses(queue_of(cases, strength=0.5)) == statuses(queue_of(cases)) == ["run", "failed", "run"]


def test_the_command_line_gives_each_case_a_status(cases, cli, tmp_path):
    status, output, errors = cli("infer", "denoise", *cases, "-o", tmp_path / "out")
    assert [line.rpartition(": ")[2] for line in output.splitlines() if line.startswith("case ")] == [
        "done",
        "failed",
        "done",
    ]
    assert (status, "bad.nii is damaged" in errors) == (2, True)
