"""Scrolling a 256^3 scan while training runs: the frame gap, and training's speed against a run with no window.

xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python benchmarks/window_while_training.py [SLICES_PER_SECOND]
"""

import itertools
import subprocess
import sys
import time

import numpy as np
from common import SCRATCH
from frames import Frames, after, gap_ms, repeat
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent

import mrigui
from mrigui.gui.app import MainWindow, create_application
from mrigui.gui.viewer.scene import Study
from mrigui.scans.sample import write_sample_set

STEPS, ROUNDS = 80, 5
HERTZ = int(sys.argv[1]) if len(sys.argv) > 1 else 30
SETTINGS = {"steps": STEPS, "validate_every": STEPS}


def seconds_in(run):
    """By the run's own clock, from the checkpoint before the first step to that after the last validation."""
    import torch

    first, *_, last = (torch.load(path, weights_only=True)["progress"] for path in sorted(run.glob("checkpoints/*.pt")))
    return last["seconds"] - first["seconds"]


def without_window(data, run):
    settings = (f"--set={name}={value}" for name, value in SETTINGS.items())
    command = [sys.executable, "-m", "mrigui", "train", "denoise", "--data", data, "--run", run, *settings]
    subprocess.run(command, check=True, capture_output=True)
    return seconds_in(run)


def with_window(application, data, name):
    window = MainWindow()
    window.setGeometry(0, 0, 1280, 720)
    window.show()
    window.load_engine()
    voxels = np.asfortranarray(np.random.default_rng(0).integers(0, 1000, (256, 256, 256), np.int16))
    window.scene.show_study(Study.of(mrigui.Case("noise", (mrigui.Volume(voxels, np.eye(4)),))))
    training = window.show_training()
    training.setGeometry(640, 360, 1280, 720)
    training.setup.form.show_settings(training.setup.form.model.parse(SETTINGS))
    training.setup.name.setText(name)
    training.setup.use_folder(data)
    window.raise_()
    repeat(lambda: None, 20, lambda: training.setup.data)
    repeat(lambda: None, 20, after(1))
    view, turns = window.viewer.views["axial"], itertools.cycle([120] * 100 + [-120] * 200 + [120] * 100)

    def scroll():
        at, plain = (
            QPointF(150, 150),
            (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase),
        )
        application.sendEvent(view.viewport(), QWheelEvent(at, at, QPoint(), QPoint(0, next(turns)), *plain, False))

    frames, started, busy = Frames(view.viewport()), time.perf_counter(), time.thread_time()
    training.start()
    repeat(scroll, HERTZ, lambda: not training.job)
    share = (time.thread_time() - busy) / (time.perf_counter() - started)
    window.close()
    window.deleteLater()
    return seconds_in(SCRATCH / "home" / "runs" / name), frames.times, share


def main():
    application, data = create_application(), write_sample_set(SCRATCH / "data")
    ratios, gaps = [], []
    for number in range(ROUNDS):
        alone = without_window(data, SCRATCH / f"alone{number}")
        watched, times, share = with_window(application, data, f"watched{number}")
        ratios.append(alone / watched)
        gaps.append(gap_ms(times))
        print(
            f"{STEPS / alone:.1f} steps/s alone, {STEPS / watched:.1f} with the windows ({share:.0%} of a core); "
            f"frame gap {gap_ms(times, 50):.0f} ms median, {gaps[-1]:.0f} ms 99th percentile"
        )
    print(
        f"at {HERTZ} slices a second: training keeps {np.median(ratios):.0%} of its speed; gap {np.median(gaps):.0f} ms"
    )


if __name__ == "__main__":
    main()
