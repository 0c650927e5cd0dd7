"""The monitor with a million points in each curve, against pyqtgraph drawing one such curve itself.

xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python benchmarks/monitor.py
"""

import time

import common  # noqa: F401 (gives the app a scratch home, and tunes the allocator)
import numpy as np
import pyqtgraph as pg
from frames import after, gap_ms, repeat

from mrigui.engine.events import Stepped
from mrigui.gui.app import create_application
from mrigui.gui.training.monitor import Monitor
from mrigui.gui.training.plots import ShownRun
from mrigui.tasks import find_task

POINTS = 1_000_000
FRAME_HERTZ = 60
FRAMES_PER_UPDATE = 15
SECONDS = 10


def gap_while(update):
    """Measure the 99th-percentile gap of a 60 Hz timer, in milliseconds, while `update` runs four times a second."""
    ticks = []

    def tick():
        ticks.append(time.perf_counter())
        if len(ticks) % FRAMES_PER_UPDATE == 0:
            update()

    repeat(tick, FRAME_HERTZ, after(SECONDS))
    return gap_ms(ticks)


def monitor_gap(steps, loss):
    """Measure the frame gap while the monitor shows three such curves, which keep growing."""
    monitor = Monitor()
    run = ShownRun("long", find_task("denoise"))
    monitor.resize(970, 680)
    monitor.show()
    monitor.show_runs([run], None)

    def log(new_steps, values):
        curves = dict.fromkeys(("loss/error", "train/gain", "learning_rate"), values)
        monitor.take(run, Stepped(new_steps, curves, 0.5, 1, 1, 0))
        monitor.graphs.redraw()

    def log_ten_more():
        last_step = run.history["loss/error"].steps[-1]
        log(last_step + np.arange(1, 11), loss[-10:])

    log(steps, loss)
    repeat(lambda: None, 20, after(1))  # lets the first drawing finish
    gap = gap_while(log_ten_more)
    monitor.close()
    return gap


def pyqtgraph_gap(steps, loss):
    """Measure the frame gap while pyqtgraph downsamples one such curve itself."""
    plot = pg.PlotWidget()
    plot.show()
    line = plot.plot(autoDownsample=True, downsampleMethod="peak")
    return gap_while(lambda: line.setData(steps, loss))


def main():
    """Print both frame gaps, and their ratio."""
    create_application()
    steps = np.arange(POINTS)
    loss = np.exp(-steps / 2e5) + np.random.default_rng(0).random(POINTS) / 5
    own = monitor_gap(steps, loss)
    peer = pyqtgraph_gap(steps, loss)
    print(f"99th-percentile frame gap: {own:.0f} ms for three curves; pyqtgraph's downsampling, {peer:.0f} ms for one")
    print(f"ratio: {own / peer:.2f}")


if __name__ == "__main__":
    main()
