"""How another thread steers long work, such as a run or a prediction."""

import threading

from mrigui.scans.voxels import Array


class Cancelled(Exception):
    """Raised inside work that was cancelled. It is not an error."""


class Control:
    """The switches that one thread sets, and that the work on another thread obeys."""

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
        """Ask the work to wait, unless it is already stopping."""
        if not self.stopping:
            self._running.clear()

    def resume(self) -> None:
        """End a pause."""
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
        """Block until the work is resumed or stopped."""
        self._running.wait()

    def check(self) -> None:
        """Raise `Cancelled` if the work was cancelled. Long work calls this between its pieces."""
        if self.cancelled:
            raise Cancelled
