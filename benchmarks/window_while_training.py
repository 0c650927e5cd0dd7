"""Scrolling four 256^3 scans while training runs: the frame gap, and training's speed against a run with no window.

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

TURNS = 60
TURN_SECONDS = 1.0
HERTZ = int(sys.argv[1]) if len(sys.argv) > 1 else 60
CONTRASTS = ("T1", "T1c", "T2", "FLAIR")
SETTINGS = {"steps": 10**6, "validate_every": 300}


def without_window(data, run):
    """Train from a script."""
    mrigui.train("denoise", data, run, **SETTINGS)


def with_window(data, run, pipe, done):
    """Train from the window while four viewports scroll, and send the frames' times through `pipe`."""
    from frames import after, repeat
    from PySide6.QtCore import QPoint, QPointF, Qt
    from PySide6.QtGui import QWheelEvent

    from mrigui.gui.app import MainWindow, create_application
    from mrigui.gui.viewer.slice_view import SliceView
    from mrigui.gui.widgets import preferences
    from mrigui.workspace.reading import hanging
    from mrigui.workspace.scans import patients_of

    times = []
    draw = SliceView.drawForeground

    def draw_and_note(view, *arguments):
        draw(view, *arguments)
        if view is window.viewer.viewports[len(CONTRASTS) - 1]:
            times.append(time.perf_counter())

    SliceView.drawForeground = draw_and_note  # lighter than an event filter
    application = create_application()
    window = MainWindow()
    window.setGeometry(0, 0, 1280, 720)
    window.show()
    window.load_engine()
    voxels = np.asfortranarray(np.random.default_rng(0).integers(0, 1000, (256, 256, 256), np.int16))
    scans = tuple(mrigui.Volume(voxels.copy("F"), np.eye(4), name=contrast) for contrast in CONTRASTS)
    window.workspace.open(patients_of([mrigui.Case("noise", scans)]))
    patient = window.workspace.patient
    hanging.hang_items(window.workspace, patient.id, patient.scans)
    preferences.remember("runs_folder", str(run.parent))
    training = window.show_training()
    training.setGeometry(640, 360, 1280, 720)
    training.setup.form.show_settings(training.setup.form.model.parse(SETTINGS))
    training.setup.name.setText(run.name)
    training.setup.use_folder(data)
    window.raise_()
    repeat(lambda: None, 20, lambda: training.setup.data and window.device.text())
    repeat(lambda: None, 20, after(1))
    view = window.viewer.viewports[0]
    notches = itertools.cycle([120] * 100 + [-120] * 200 + [120] * 100)
    at = QPointF(150, 150)
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    wheel = {turn: QWheelEvent(at, at, QPoint(), QPoint(0, turn), *plain) for turn in (120, -120)}
    times.clear()
    training.start()
    repeat(lambda: application.sendEvent(view.viewport(), wheel[next(notches)]), HERTZ, lambda: done.value)
    pipe.send(times)


def steps_of(run):
    """The number of steps that a run has logged."""
    return len(read_history(run / "history.csv").get(RATE, ()))


def start_suspended(context, work, data, run, *further):
    """Start a run in a process of its own, and suspend that once it has taken a step."""
    child = context.Process(target=work, args=(data, run, *further), daemon=True)
    child.start()
    while not steps_of(run):
        assert child.is_alive()
        time.sleep(0.05)
    process = psutil.Process(child.pid)
    process.suspend()
    return process


def main_thread_seconds(process):
    """The processor time that a process's first thread has used."""
    thread = process.threads()[0]
    return thread.user_time + thread.system_time


def main():
    """Let the two runs take turns, and print their speeds and the frame gap."""
    context = multiprocessing.get_context("spawn")
    data = write_sample_set(SCRATCH / "data")
    runs = (SCRATCH / "alone", SCRATCH / "watched")
    frames, pipe = context.Pipe()
    done = context.RawValue("b")
    script = start_suspended(context, without_window, data, runs[0])
    window = start_suspended(context, with_window, data, runs[1], pipe, done)
    before = list(map(steps_of, runs))
    busy_before = main_thread_seconds(window)
    stops = [time.perf_counter()]
    for child in [script, window] * TURNS:
        child.resume()
        time.sleep(TURN_SECONDS)
        child.suspend()
        stops.append(time.perf_counter())
    alone, watched = np.subtract(list(map(steps_of, runs)), before) / (TURNS * TURN_SECONDS)
    share = (main_thread_seconds(window) - busy_before) / (TURNS * TURN_SECONDS)
    done.value = True
    script.kill()
    window.resume()
    pipe.close()  # so that the wait ends if the window's process has died
    times = np.array(frames.recv())
    window.kill()
    # Time in which the window's process stood still is taken out of the gaps.
    times -= sum(np.clip(times - start, 0, end - start) for start, end in zip(stops[:-1:2], stops[1::2], strict=True))
    median, worst = 1000 * np.percentile(np.diff(times), (50, 99))
    print(f"{alone:.1f} steps/s alone, {watched:.1f} with the windows, which take {share:.0%} of a core")
    print(f"at {HERTZ} slices a second, training keeps {watched / alone:.1%} of its speed")
    print(f"frame gap: {median:.0f} ms median, {worst:.0f} ms 99th percentile, of {len(times)} frames")


if __name__ == "__main__":
    main()
