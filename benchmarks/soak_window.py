"""Rounds of open, run, cancel and close in the real window, with start, pause and stop of training among them.

xvfb-run .venv/bin/python benchmarks/soak_window.py [ROUNDS]
"""

import faulthandler
import gc
import random
import sys

import numpy as np
import psutil
from common import SCRATCH
from frames import after, repeat
from PySide6.QtWidgets import QApplication

import mrigui
from mrigui.gui.app import MainWindow, create_application
from mrigui.gui.widgets.workers import Worker
from mrigui.scans.sample import head_labels, head_scan, write_sample_set
from tests.helpers import TINY_DENOISER
from tests.kspace import head_slices, lines, save_fastmri, scanned
from tests.relaxometry import save_case, spin_echoes

ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
TRAINING_EVERY, HANG_SECONDS, MOST_GROWTH_MB = 10, 120, 50


def wait(condition):
    repeat(lambda: None, 200, condition)


def inputs():
    mrigui.save(head_scan(head_labels(spacing=2.5), noise=0.05), head := SCRATCH / "head.nii.gz")
    kspace = scanned(head_slices(3, 3.0), 4)
    raw = save_fastmri(SCRATCH / "raw.h5", kspace * lines(kspace.shape[-1]))
    echoes = save_case(SCRATCH / "echoes", spin_echoes(noise=8))
    by_input = {
        head: ("denoise", "hippocampus", "slices-fuse"),
        raw: ("reconstruct", "reconstruct-rl", "reconstruct-diffusion"),
        echoes: ("relaxometry",),
    }
    return [(model, path) for path, models in by_input.items() for model in models]


def one_round(window, model, path):
    """Whether the result was finished before it was cancelled or closed."""
    window.open_paths([path])
    wait(lambda: window.scene.study)
    study = window.scene.study
    window.models.reload(model)
    window.models.run_button.click()
    assert window.models.worker, window.models.why_not.text()
    late = after(random.expovariate(3))
    wait(lambda: late() or not window.models.worker)
    if random.random() < 0.7:  # else the case is closed under the running model
        window.models.cancel()
        wait(lambda: not window.models.worker)
    finished = any(layer.source and layer.complete for layer in study.layers)
    window.close_case()
    wait(lambda: not window.models.worker)
    return finished


def main():
    random.seed(0)
    _application, window, process, errors = create_application(), MainWindow(), psutil.Process(), []
    sys.excepthook = lambda *error: errors.append(error)
    window.messages.show_error = errors.append
    window.show()
    window.load_engine()
    jobs, training, readings, finished = inputs(), window.show_training(), [], 0
    training.messages.show_error = errors.append
    training.setup.form.show_settings(training.setup.form.model.parse(TINY_DENOISER | {"steps": 10**6}))
    training.setup.use_folder(write_sample_set(SCRATCH / "data", heads=3, spacing=4.0))
    wait(lambda: training.setup.data)
    actions = {0: training.start_button, 2: training.pause_button, 4: training.pause_button, 6: training.stop_button}
    for number in range(ROUNDS):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        if button := actions.get(number % TRAINING_EVERY):
            assert button.isEnabled()
            button.click()
        finished += one_round(window, *jobs[number % len(jobs)])
        assert not errors, errors
        if (number + 1) % TRAINING_EVERY == 0:
            wait(lambda: not window.findChildren(Worker) and not training.findChildren(Worker))
            gc.collect()
            readings.append((process.memory_info().rss / 2**20, process.num_threads(), len(QApplication.allWidgets())))
            print(f"round {number + 1}: {readings[-1][0]:.0f} MB, {readings[-1][1]} threads, {readings[-1][2]} widgets")
    window.close()
    _, early, _, late = (np.median(part, axis=0) for part in np.array_split(readings, 4))
    print(f"{ROUNDS} rounds, {finished} run to the end, and {ROUNDS // TRAINING_EVERY} training runs")
    print(f"from the second quarter to the last: {late[0] - early[0]:+.0f} MB, {late[1] - early[1]:+.0f} threads")
    assert (late - early <= (MOST_GROWTH_MB, 0, 0)).all()


if __name__ == "__main__":
    main()
