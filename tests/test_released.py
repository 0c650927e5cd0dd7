"""What released versions promised to their users' own code."""

import hashlib
import json
import os
import platform
import runpy
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

import mrigui
from mrigui.scans.sample import head_labels, head_scan
from mrigui.tasks import TASKS
from tests.helpers import ROOT, save_nifti

RELEASED_TASK = ROOT / "tests/stored/version-1/deblur.py"
WATCH = """
import ctypes, json, os, sys
before, calls = dict(os.environ), []
sys.addaudithook(lambda event, given: event == "ctypes.dlsym" and calls.append((given[1], "torch" in sys.modules)))
try:
    {work}
except SystemExit:
    pass
changed = sorted(name for name, value in os.environ.items() if before.get(name) != value)
print(json.dumps([changed, [late for name, late in calls if name == "mallopt"]]))
"""


def test_the_released_example_of_a_task_trains_and_runs_as_it_was_written(tmp_path, heads, monkeypatch, cli):
    text = RELEASED_TASK.read_bytes().replace(b"\r\n", b"\n")
    assert hashlib.sha256(text).hexdigest().startswith("221eaf953823a314"), "a stored file is never changed"
    task = runpy.run_path(str(RELEASED_TASK))["Deblur"]()
    monkeypatch.setitem(TASKS, task.name, task)
    mrigui.train(
        "deblur", heads, tmp_path / "sharper", steps=150, learning_rate=0.01, precision="float32", validate_every=150
    )
    sharp = head_scan(head_labels(spacing=4.0))
    blurred = ndimage.gaussian_filter(sharp.voxels, (1, 1, 0))
    result = mrigui.infer("sharper", mrigui.Volume(blurred, sharp.affine))["deblurred"]
    assert np.std(result.voxels - sharp.voxels) < 0.8 * np.std(blurred - sharp.voxels)
    assert cli("infer", "sharper", save_nifti(tmp_path / "a.nii", blurred, sharp.affine), "-o", tmp_path)[0] == 0
    np.testing.assert_array_equal(mrigui.open_case(tmp_path / "a_deblurred.nii.gz").volumes[0].voxels, result.voxels)


def changes_to_the_process(work):
    """The environment variables that it sets and, for each tuning of the allocator, whether torch came first."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("THP_", "MALLOC_"))}
    command = [sys.executable, "-c", WATCH.format(work=work)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment, cwd=ROOT)
    return json.loads(done.stdout.splitlines()[-1])


def test_a_script_that_uses_mrigui_keeps_its_allocator_and_its_environment():
    work = "import mrigui.engine.tiled, mrigui.api, mrigui.workflow.queue, mrigui.cli; mrigui.cli.main(['models'])"
    assert changes_to_the_process(work) == [[], []]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_the_command_tunes_itself_before_torch_loads_and_the_processes_that_it_starts():
    variables, came_late = changes_to_the_process("from mrigui.cli import main; sys.argv[1:] = ['models']; main()")
    assert {"THP_MEM_ALLOC_ENABLE", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TOP_PAD_"} < set(variables)
    assert came_late == [False] * 3
