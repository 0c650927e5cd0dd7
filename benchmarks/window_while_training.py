"""Scrolling a 256^3 scan while training runs: the frame gap, and training's speed against a run with no window.

xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python benchmarks/window_while_training.py [SLICES_PER_SECOND]

The two runs are processes that take turns of a second, so that a busy machine slows both. Each validates every 300
steps. Frames count from the click on Start.
"""

import itertools
import multiprocessing
import sys
import time

import numpy as np
import psutil
from common import SCRATCH

import mrigui
from mrigui.engine.training.history import RATE, read_history
from mrigui.scans.sample import write_sample_set

TURNS, TURN_SECONDS = 60, 1.0
HERTZ = int(sys.argv[1]) if len(sys.argv) > 1 else 30
SETTINGS = {"steps": 10**6, "validate_every": 300}


def without_window(data, run):
    mrigui.train("denoise", data, run, **SETTINGS)


def with_window(data, run, pipe, done):
    from frames import after, repeat
    from PySide6.QtCore import QPoint, QPointF, Qt
    from PySide6.QtGui import QWheelEvent

    from mrigui.gui.app import MainWindow, create_application
    from mrigui.gui.viewer.scene import Study
    from mrigui.gui.viewer.slice_view import SliceView
    from mrigui.gui.widgets import preferences

    times, draw = [], SliceView.drawForeground

    def draw_and_note(view, *arguments):
        draw(view, *arguments)
        if view.name == "axial":
            times.append(time.perf_counter())

    SliceView.drawForeground = draw_and_note  # lighter than an event filter
    application, window = create_application(), MainWindow()
    window.setGeometry(0, 0, 1280, 720)
    window.show()
    window.load_engine()
    voxels = np.asfortranarray(np.random.default_rng(0).integers(0, 1000, (256, 256, 256), np.int16))
    window.scene.show_study(Study.of(mrigui.Case("noise", (mrigui.Volume(voxels, np.eye(4)),))))
    preferences.remember("runs_folder", str(run.parent))
    training = window.show_training()
    training.setGeometry(640, 360, 1280, 720)
    training.setup.form.show_settings(training.setup.form.model.parse(SETTINGS))
    training.setup.name.setText(run.name)
    training.setup.use_folder(data)
    window.raise_()
    repeat(lambda: None, 20, lambda: training.setup.data and window.device.text())
    repeat(lambda: None, 20, after(1))
    view, notches = window.viewer.views["axial"], itertools.cycle([120] * 100 + [-120] * 200 + [120] * 100)
    at = QPointF(150, 150)
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    wheel = {turn: QWheelEvent(at, at, QPoint(), QPoint(0, turn), *plain) for turn in (120, -120)}
    times.clear()
    training.start()
    repeat(lambda: application.sendEvent(view.viewport(), wheel[next(notches)]), HERTZ, lambda: done.value)
    pipe.send(times)


def steps_of(run):
    return len(read_history(run / "history.csv").get(RATE, ()))


def main():
    context, data = multiprocessing.get_context("spawn"), write_sample_set(SCRATCH / "data")
    runs, (frames, pipe), done = (SCRATCH / "alone", SCRATCH / "watched"), context.Pipe(), context.RawValue("b")
    children = []
    for run, work, further in zip(runs, (without_window, with_window), ((), (pipe, done)), strict=True):
        (child := context.Process(target=work, args=(data, run, *further), daemon=True)).start()
        while not steps_of(run):
            assert child.is_alive()
            time.sleep(0.05)
        children.append(psutil.Process(child.pid))
        children[-1].suspend()
    before, stops, busy = list(map(steps_of, runs)), [time.perf_counter()], children[1].threads()[0]
    for child in children * TURNS:
        child.resume()
        time.sleep(TURN_SECONDS)
        child.suspend()
        stops.append(time.perf_counter())
    alone, watched = np.subtract(list(map(steps_of, runs)), before) / (TURNS * TURN_SECONDS)
    share = (sum(children[1].threads()[0][1:]) - sum(busy[1:])) / (TURNS * TURN_SECONDS)
    done.value = True
    children[0].kill()
    children[1].resume()
    pipe.close()  # so that the wait ends if the window's process has died
    times = np.array(frames.recv())
    children[1].kill()
    # Time in which the window's process stood still is taken out of the gaps.
    times -= sum(np.clip(times - start, 0, end - start) for start, end in zip(stops[:-1:2], stops[1::2], strict=True))
    median, worst = 1000 * np.percentile(np.diff(times), (50, 99))
    print(f"{alone:.1f} steps/s alone, {watched:.1f} with the windows, which take {share:.0%} of a core")
    print(f"at {HERTZ} slices a second, training keeps {watched / alone:.1%} of its speed")
    print(f"frame gap: {median:.0f} ms median, {worst:.0f} ms 99th percentile, of {len(times)} frames")


if __name__ == "__main__":
    main()
