"""How another thread steers a job."""

import threading

from mrigui.scans.voxels import Array


class Cancelled(Exception):
    """The job was cancelled. Not an error."""


class Control:
    def __init__(self) -> None:
        self._running = threading.Event()
        self._running.set()
        self.stopping = False
        self.cancelled = False
        self.focus: Array | None = None
        """The world position whose tiles should come first."""

    @property
    def paused(self) -> bool:
        return not self._running.is_set()

    def pause(self) -> None:
        if not self.stopping:
            self._running.clear()

    def resume(self) -> None:
        self._running.set()

    def stop(self) -> None:
        """End in good order: training validates once more, and keeps its model."""
        self.stopping = True
        self._running.set()

    def cancel(self) -> None:
        """End as soon as possible: training only saves a checkpoint."""
        self.cancelled = True
        self.stop()

    def wait_while_paused(self) -> None:
        self._running.wait()

    def check(self) -> None:
        """For long jobs to call between pieces of work."""
        if self.cancelled:
            raise Cancelled
