"""Rounds of open, run, cancel and close in the real window, with start, pause and stop of training among them.

A round runs a model or asks a question. Some rounds save their workspace, open it again and compare the two.

xvfb-run .venv/bin/python benchmarks/soak_window.py [ROUNDS]
"""

import faulthandler
import gc
import random
import sys
from collections import Counter

import numpy as np
import psutil
from common import SCRATCH
from frames import after, repeat
from PySide6.QtWidgets import QApplication

import mrigui
from mrigui.gui.app import MainWindow, create_application
from mrigui.gui.widgets.workers import Worker
from mrigui.scans.sample import head_labels, head_scan, write_sample_set
from mrigui.workflow.routines.library import find_question
from tests.follow_up import save_visits
from tests.helpers import TINY_DENOISER
from tests.kspace import head_slices, lines, save_fastmri, scanned
from tests.relaxometry import save_case, spin_echoes

ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
TRAINING_EVERY = 10
HANG_SECONDS = 120
MOST_GROWTH_MB = 50
SHARE_CANCELLED = 0.7
"""In the other rounds, the case is closed under the running model."""
SHARE_SAVED = 0.5
SHARE_LEFT_TO_FINISH = 0.2
QUESTION = "?"
"""What stands before a routine's name, to tell it from a model's."""


def wait(condition):
    """Run the event loop until a condition holds."""
    repeat(lambda: None, 200, condition)


def write_inputs():
    """Write an input for each bundled model and routine, and return pairs of a name and its input."""
    head = SCRATCH / "head.nii.gz"
    mrigui.save(head_scan(head_labels(spacing=2.5), noise=0.05), head)
    kspace = scanned(head_slices(3, 3.0), 4)
    raw = save_fastmri(SCRATCH / "raw.h5", kspace * lines(kspace.shape[-1]))
    echoes = save_case(SCRATCH / "echoes", spin_echoes(noise=8))
    by_input = {
        head: ("denoise", "hippocampus", "slices-fuse", "brain", "?clean-up", "?brain-volumes"),
        save_visits(SCRATCH / "sub-01"): ("change", "?follow-up", "?tumour"),
        raw: ("reconstruct", "reconstruct-rl", "reconstruct-diffusion"),
        echoes: ("relaxometry", "?maps"),
    }
    return [(model, path) for path, models in by_input.items() for model in models]


def one_round(window, name, path, counts):
    """Open, run and close, and count what happened."""

    def is_idle():
        return not window.side.runner.is_busy

    window.opener.open_paths([path])
    wait(lambda: window.scene.patient)
    if name.startswith(QUESTION):
        window.side.runner.ask(find_question(name.removeprefix(QUESTION)))
    else:
        window.models.reload(name)
        window.models.run_button.click()
    assert not is_idle(), (name, window.models.why_not.text())
    is_late = after(HANG_SECONDS if random.random() < SHARE_LEFT_TO_FINISH else random.expovariate(3))
    wait(lambda: is_late() or is_idle())
    counts["run to the end"] += is_idle()
    if random.random() < SHARE_CANCELLED:
        window.models.runner.cancel()
        wait(is_idle)
        if random.random() < SHARE_SAVED:
            save_and_open_again(window)
            counts["saved and opened again"] += 1
    window.workspace.close(window.workspace.patients)
    wait(is_idle)


def save_and_open_again(window):
    """Check that a workspace comes back with the same items."""

    def contents():
        return {item.name: item.volume.voxels for item in window.workspace.items}

    path = SCRATCH / "work.mrigui"
    before = contents()
    saved = []
    window.saved_work.save_to(path, lambda: saved.append(path))
    wait(lambda: saved)
    window.workspace.close(window.workspace.patients)
    window.saved_work.open(path)
    wait(lambda: window.scene.patient)
    np.testing.assert_equal(contents(), before)


def ready_to_train(window):
    """Open the training window with a tiny, endless run set up."""
    training = window.show_training()
    training.setup.form.show_settings(training.setup.form.model.parse(TINY_DENOISER | {"steps": 10**6}))
    training.setup.use_folder(write_sample_set(SCRATCH / "data", heads=3, spacing=4.0))
    wait(lambda: training.setup.data)
    return training


def resources_in_use():
    """This process's megabytes, threads and widgets."""
    gc.collect()
    process = psutil.Process()
    return process.memory_info().rss / 2**20, process.num_threads(), len(QApplication.allWidgets())


def main():
    """Run the rounds, and fail if an error was shown or anything leaks."""
    random.seed(0)
    _application = create_application()
    window = MainWindow()
    errors = []

    def keep_error(*error):
        sys.__excepthook__(*error)
        errors.append(error)

    sys.excepthook = keep_error
    window.messages.show_error = errors.append
    window.show()
    window.load_engine()
    inputs = write_inputs()
    training = ready_to_train(window)
    training.messages.show_error = errors.append
    buttons = {0: training.start_button, 2: training.pause_button, 4: training.pause_button, 6: training.stop_button}
    readings = []
    counts = Counter()
    for number in range(ROUNDS):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        if button := buttons.get(number % TRAINING_EVERY):
            assert button.isEnabled()
            button.click()
        one_round(window, *inputs[number % len(inputs)], counts)
        assert not errors, errors
        if (number + 1) % TRAINING_EVERY == 0:
            wait(lambda: not window.findChildren(Worker) and not training.findChildren(Worker))
            readings.append(resources_in_use())
            print("round {}: {:.0f} MB, {} threads, {} widgets".format(number + 1, *readings[-1]))
    window.close()
    _, early, _, late = (np.median(part, axis=0) for part in np.array_split(readings, 4))
    megabytes, threads, widgets = late - early
    print(f"{ROUNDS} rounds, {dict(counts)}, and {ROUNDS // TRAINING_EVERY} training runs")
    print(f"from the second quarter to the last: {megabytes:+.0f} MB, {threads:+.0f} threads")
    assert megabytes <= MOST_GROWTH_MB
    assert threads <= 0
    assert widgets <= 0


if __name__ == "__main__":
    main()
