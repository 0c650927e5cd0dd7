"""From starting Python to the window's first paint, against importing torch alone.

xvfb-run .venv/bin/python benchmarks/startup.py
"""

import statistics
import subprocess
import sys
import time

import common  # noqa: F401 (gives the app a scratch home)

WINDOW = """
import os, sys
from mrigui.cli import main
from mrigui.gui.shell.main_window import MainWindow

def first_paint(*_):
    print("torch" in sys.modules, flush=True)
    os._exit(0)

MainWindow.paintEvent = first_paint
main([])
"""


def timed(script):
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return time.perf_counter() - started, done.stdout.strip()


if __name__ == "__main__":
    windows = [timed(WINDOW) for _ in range(5)]
    window = statistics.median(seconds for seconds, _ in windows)
    peer = statistics.median(timed("import os, torch; os._exit(0)")[0] for _ in range(5))
    print(f"torch imported at the first paint: {', '.join({said for _, said in windows})}")
    print(f"window: {window:.2f} s; importing torch: {peer:.2f} s; ratio: {window / peer:.2f}")
