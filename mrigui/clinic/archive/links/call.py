"""One piece of work with a node, which can be cancelled or timed out at any moment.

The network libraries block, and have no such means. So the work runs on a thread of its own, and the caller watches it.
"""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from mrigui.clinic.archive.node import Node
from mrigui.engine.control import Cancelled
from mrigui.errors import UserError
from mrigui.scans.opening import Progress

Outcome = TypeVar("Outcome")
_LOOK_SECONDS = 0.05
_WIND_UP_SECONDS = 1.0
"""How long work that was given up is waited for, so that it frees its port before the next try."""


class Call:
    """The line between the thread that speaks to a node and the one that waits for it."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._texts: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._cutters: list[Callable[[], None]] = []
        self._heard_at = time.monotonic()
        self._is_given_up = False
        self._has_timed_out = False

    # For the work

    def say(self, text: str) -> None:
        """Report progress. Raises `Cancelled` if the caller has given up."""
        self.check()
        self._texts.put(text)

    def check(self) -> None:
        """Raise `Cancelled` if the caller has given up."""
        if self._is_given_up:
            raise Cancelled

    def heard(self) -> None:
        """Start the time-out anew, since data came or went. A long transfer is no silence."""
        self._heard_at = time.monotonic()

    def watch(self, cut: Callable[[], None]) -> None:
        """Have a new connection cut, by this function, once the node falls silent or the caller gives up."""
        self.heard()
        self._cutters.append(cut)
        if self._is_given_up:
            cut()

    def lost(self, timed_out: bool = False, advice: str = "") -> UserError:
        """The error for a connection that ended with no answer."""
        cause = f"gave no answer in {self.node.timeout:g} s" if timed_out or self._has_timed_out else "hung up"
        return UserError(f"{self.node} {cause}: {advice}." if advice else f"{self.node} {cause}.")

    # For the caller

    def run(self, work: Callable[[], Outcome], progress: Progress) -> Outcome:
        """Do the work, and give what it returns. `progress` is called all the while, and may raise to give up."""
        outcome: Future[Outcome] = Future()

        def settle() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=settle, name="PACS", daemon=True)
        thread.start()
        try:
            self._wait_for(thread, progress)
        except BaseException:
            self._is_given_up = True
            self._cut()
            thread.join(_WIND_UP_SECONDS)
            raise
        return outcome.result()

    def _wait_for(self, thread: threading.Thread, progress: Progress) -> None:
        text = f"Connecting to {self.node.name}"
        while thread.is_alive() or not self._texts.empty():
            if self._texts.empty():
                thread.join(_LOOK_SECONDS)
            else:
                text = self._texts.get()
            progress(text)
            if self._cutters and time.monotonic() - self._heard_at > self.node.timeout:
                self._has_timed_out = True
                self._cut()

    def _cut(self) -> None:
        for cut in list(self._cutters):
            cut()
