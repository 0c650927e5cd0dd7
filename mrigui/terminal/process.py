"""What the `mrigui` command changes in its own process. A program that imports mrigui is left as it is."""

import atexit
import gc
import io
import sys

from mrigui.engine.hardware.allocation import avoid_page_faults

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def print_any_character() -> None:
    """Print a character that the output's encoding lacks as an escape. Windows has such an encoding for pipes."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def tune(opens_window: bool) -> None:
    """Set up the allocator and the garbage collector for torch, before it is imported."""
    avoid_page_faults()
    if not opens_window:
        # Importing torch makes a million objects that never become garbage: walking them takes a second in all.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
