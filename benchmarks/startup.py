"""From starting Python to the window's first paint, against importing torch alone.

xvfb-run .venv/bin/python benchmarks/startup.py
"""

import statistics
import subprocess
import sys

from common import timed, untuned_environment

ROUNDS = 5
TORCH = "import os, torch; os._exit(0)"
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


def output_of(script):
    """Run a script in a new Python, and return what it prints."""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=untuned_environment())
    return done.stdout.strip()


if __name__ == "__main__":
    starts = [timed(output_of, WINDOW) for _ in range(ROUNDS)]
    window = statistics.median(start.seconds for start in starts)
    peer = statistics.median(timed(output_of, TORCH).seconds for _ in range(ROUNDS))
    print(f"torch imported at the first paint: {', '.join({start.outcome for start in starts})}")
    print(f"window: {window:.2f} s; importing torch: {peer:.2f} s; ratio: {window / peer:.2f}")
