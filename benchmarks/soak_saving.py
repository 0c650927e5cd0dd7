"""SIGKILL routines and the saving of workspaces at random moments, and see what they leave.

.venv/bin/python benchmarks/soak_saving.py [KILLS_OF_EACH_KIND]

A routine that is started again must end with the results of one that was left alone. A workspace and an autosave must
open as they were last saved, or as they were being saved.
"""

import itertools
import multiprocessing
import os
import random
import re
import signal
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

import nibabel as nib
import numpy as np

from mrigui.cli import main as command
from mrigui.files import PARTIAL
from mrigui.scans.opening import files_under
from mrigui.workspace import labelling
from mrigui.workspace.storage.autosave import Autosave
from mrigui.workspace.storage.files import open_workspace, save_workspace
from mrigui.workspace.storage.snapshot import Snapshot
from mrigui.workspace.workspace import Workspace
from tests.follow_up import save_as_dicom, two_visits
from tests.workspace.helpers import opened, run

ROUTINES = ("follow-up", "brain-volumes")
POLL_SECONDS = 0.002
SAVING_SECONDS = 0.5
MOMENTS = (("*", 0.5), ("*.json", 0.1))
"""A routine is killed within so many seconds after such a file appears: as it begins to write, or moves its results."""


def answer(routine, patient, out):
    """Run a routine without its output. This is what one kind of child process does."""
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):  # noqa: PTH123
        command(["run", routine, str(patient), "-o", str(out), "--format", "dicom"])


def save_for_ever(work, folder, saves):
    """Rename a label and save, again and again, and count the saves. This is what the other kind does."""
    workspace = Workspace()
    open_workspace(work).snapshot.open_in(workspace)
    autosave = Autosave(folder / "autosave")
    for number in itertools.count(saves.value + 1):
        labelling.name_label(workspace, workspace.patient, workspace.patient.editable, 1, str(number))
        snapshot = Snapshot.of(workspace)
        save_workspace(snapshot, folder / "work.mrigui")
        autosave.write(snapshot)
        saves.value = number


def started(context, target, *arguments):
    """Start a child process."""
    process = context.Process(target=target, args=arguments)
    process.start()
    return process


def kill_after(process, condition, most_seconds):
    """Kill a process at a random moment after a condition holds, and say whether it was still running."""
    while process.is_alive() and not condition():
        time.sleep(POLL_SECONDS)
    time.sleep(random.uniform(0, most_seconds))
    process.kill()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return bool(process.exitcode)


def holds(folder, pattern):
    """Whether a folder has a file of such a name."""
    return any(folder.glob(pattern))


def results_in(folder):
    """Read a folder's images and tables, and count its DICOM files. What was renamed to keep it does not count."""
    files = [file for file in files_under(folder) if "_old-" not in str(file.relative_to(folder))]
    images = {file.name: np.asarray(nib.load(file).dataobj) for file in files if file.name.endswith(".nii.gz")}
    tables = {file.name: file.read_bytes() for file in files if file.suffix == ".csv"}
    # A series' number counts on from a random start.
    names = sorted(re.sub(r"_\d{5,}_", "_N_", str(file.relative_to(folder))) for file in files)
    return {"names": names, **images, **tables}


def soak_routine(context, routine, patient, scratch, kill_count):
    """Kill a routine while it writes, and compare its end with that of one that was left alone."""
    alone = scratch / f"{routine}-alone"
    started(context, answer, routine, patient, alone).join()
    kills = 0
    for number in range(kill_count):
        out = scratch / f"{routine}-{number}"
        out.mkdir()
        pattern, seconds = MOMENTS[number % len(MOMENTS)]
        kills += kill_after(started(context, answer, routine, patient, out), partial(holds, out, pattern), seconds)
        process = started(context, answer, routine, patient, out)
        process.join()
        assert process.exitcode == 0
        np.testing.assert_equal(results_in(out), results_in(alone))
        assert not list(out.rglob(f"*{PARTIAL}"))
    print(f"{routine}: {kills} kills, and each time the same {len(results_in(alone)['names'])} files", flush=True)


def soak_workspace(context, patient, scratch, kill_count):
    """Kill a process that keeps saving, and open what it leaves."""
    workspace = opened(patient)
    run(workspace, "brain")
    work = scratch / "first.mrigui"
    save_workspace(Snapshot.of(workspace), work)
    expected = [item.volume.voxels for item in workspace.items]
    folder = scratch / "saved"
    saves = context.RawValue("i", 0)
    for _ in range(kill_count):
        before = saves.value
        process = started(context, save_for_ever, work, folder, saves)
        assert kill_after(process, lambda before=before: saves.value > before, SAVING_SECONDS)
        for path in (folder / "work.mrigui", folder / "autosave"):
            restored = open_workspace(path)
            assert not restored.notes
            np.testing.assert_equal([item.volume.voxels for item in restored.snapshot.items], expected)
            [labels] = [item for item in restored.snapshot.items if item.is_labels]
            assert int(labels.volume.labels[1]) - saves.value in (0, 1)
    litter = len(list(folder.rglob(f"*{PARTIAL}")))
    print(f"workspace and autosave: {kill_count} kills, both opened each time, and {litter} hidden files were left")


def main(kill_count):
    """Soak each routine, and then the workspace."""
    from common import SCRATCH  # here, or each child process would make a scratch folder of its own

    random.seed(0)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mrigui.terminal.routines", "mrigui.gui.clinic.documents", "highdicom", "torch"])
    patient = SCRATCH / "patient"
    for scan, date in zip(two_visits(), ("20230101", "20240229"), strict=True):
        save_as_dicom(patient / date, scan, date)
    soak_workspace(context, patient, SCRATCH, kill_count)
    for routine in ROUTINES:
        soak_routine(context, routine, patient, SCRATCH, kill_count // len(ROUTINES))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
