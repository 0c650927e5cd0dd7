"""Saving a result is cut short neither by another queue nor by a signal."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import nibabel as nib
import pytest

from mrigui.engine.control import Cancelled, Control
from mrigui.tasks import find_model, task_of
from mrigui.workflow import output_folder
from mrigui.workflow.folder_lock import turn_to_write
from mrigui.workflow.queue import Queue
from mrigui.workflow.stop_signals import stop_in_good_order
from tests.helpers import ramp, save_nifti

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs signals, and locks on folders")


def run(scans, out):
    model = find_model("denoise")
    return list(Queue(model, task_of(model).inference_settings(), scans, out).run())


def test_two_queues_that_save_one_name_at_once_keep_both_results(tmp_path, monkeypatch):
    scans = [save_nifti(tmp_path / f"{level}/T1.nii", level * ramp()) for level in (1, 10)]
    both_there = threading.Barrier(2)
    look = output_folder.earlier_results

    def look_and_wait_for_the_other(*arguments):
        found = look(*arguments)
        with suppress(threading.BrokenBarrierError):
            both_there.wait(timeout=2)
        return found

    monkeypatch.setattr(output_folder, "earlier_results", look_and_wait_for_the_other)
    out = tmp_path / "out"
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda scan: run([scan], out), scans))
    levels = [round(nib.load(path).get_fdata().mean() / ramp().mean()) for path in out.glob("*.gz")]
    assert sorted(levels) == [1, 10]
    assert len(list(out.iterdir())) == 4


def test_a_queue_that_waits_for_its_turn_can_be_cancelled(tmp_path):
    (waiting := Control()).cancel()
    with turn_to_write(tmp_path, Control()), pytest.raises(Cancelled), turn_to_write(tmp_path, waiting):
        pass


@pytest.mark.parametrize(("signals", "left"), [(1, ["a_denoised.json", "a_denoised.nii.gz"]), (2, [])])
def test_one_signal_lets_a_result_be_saved_and_two_leave_no_part_of_it(signals, left, tmp_path, monkeypatch):
    write = output_folder.write_nifti

    def write_and_signal(*arguments, **options):
        write(*arguments, **options)
        for _ in range(signals):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(output_folder, "write_nifti", write_and_signal)
    scans = [save_nifti(tmp_path / f"{stem}.nii", ramp()) for stem in "ab"]
    with pytest.raises(SystemExit, match="143"), stop_in_good_order():
        run(scans, tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == left
