"""The monitor with a million points in each curve, against pyqtgraph drawing one such curve itself.

xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python benchmarks/monitor.py
"""

import time

import numpy as np
import pyqtgraph as pg
from frames import after, gap_ms, repeat

from mrigui.engine.events import Stepped
from mrigui.gui.app import create_application
from mrigui.gui.training.monitor import Monitor
from mrigui.gui.training.plots import ShownRun
from mrigui.tasks import find_task

POINTS = 1_000_000


def gap_while(update):
    """Of a 60 Hz timer, while `update` runs four times a second."""
    ticks = []

    def tick():
        ticks.append(time.perf_counter())
        if len(ticks) % 15 == 0:
            update()

    repeat(tick, 60, after(10))
    return gap_ms(ticks)


def main():
    create_application()
    rng, steps = np.random.default_rng(0), np.arange(POINTS)
    loss = np.exp(-steps / 2e5) + rng.random(POINTS) / 5
    monitor, run = Monitor(), ShownRun("long", find_task("denoise"))
    monitor.resize(970, 680)
    monitor.show()
    monitor.show_runs([run], None)

    def log(new_steps, values):
        curves = dict.fromkeys(("loss/error", "train/gain", "learning_rate"), values)
        monitor.take(run, Stepped(new_steps, curves, 0.5, 1, 1, 0))
        monitor.graphs.redraw()

    log(steps, loss)
    repeat(lambda: None, 20, after(1))
    ours = gap_while(lambda: log(run.history["loss/error"].steps[-1] + np.arange(1, 11), loss[-10:]))
    monitor.close()
    plot = pg.PlotWidget()
    plot.show()
    line = plot.plot(autoDownsample=True, downsampleMethod="peak")
    theirs = gap_while(lambda: line.setData(steps, loss))
    print(
        f"99th-percentile frame gap: {ours:.0f} ms for three curves; pyqtgraph's downsampling, {theirs:.0f} ms for one"
    )
    print(f"ratio: {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
