"""Taking turns at an output folder, so that two queues never both find a name free and then both take it."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mrigui.engine.control import Control
from mrigui.files import write_errors

_SECONDS_BETWEEN_TRIES = 0.05


@contextmanager
def turn_to_write(folder: Path, control: Control) -> Iterator[None]:
    """Make the folder, wait until no other queue is saving in it, and keep the others waiting.

    The lock is on the folder itself, so no file is left, even after a kill. Windows and some network disks cannot
    lock a folder, and there nobody waits.
    """
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if sys.platform != "win32":
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                while not _took_lock(descriptor):
                    control.check()
                    time.sleep(_SECONDS_BETWEEN_TRIES)
        yield


def _took_lock(descriptor: int) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
