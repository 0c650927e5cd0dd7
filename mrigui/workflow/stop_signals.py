"""The signals that ask a process to stop, and obeying them without leaving files or child processes behind."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
"""Ctrl+C, a scheduler or a shutdown, a closed terminal, and Ctrl+Break on Windows."""
_STATUS_OF_SIGNAL_0 = 128


def stop_signals() -> list[signal.Signals]:
    """Those that this system has, less any that the process was started to ignore, as by `nohup`."""
    known = [number for number in signal.Signals if number.name in _NAMES]
    return [number for number in known if signal.getsignal(number) not in (signal.SIG_IGN, None)]


@contextmanager
def stop_in_good_order() -> Iterator[None]:
    """Let each stop signal raise `KeyboardInterrupt`, so that every `with` cleans up, then exit as a shell expects.

    It is for the `mrigui` command's own process. Training and the window put their own handlers over this one.
    """
    received = []

    def interrupt(number: int, _: FrameType | None) -> None:
        if not _is_cleaning_up():
            received.append(number)
            raise KeyboardInterrupt

    with _handled_by(interrupt):
        try:
            yield
        finally:
            if received:  # whatever error a library has made of the interruption
                sys.exit(_STATUS_OF_SIGNAL_0 + received[0])


def _is_cleaning_up() -> bool:
    """Whether an earlier interruption is being dealt with. A closed terminal sends its signal twice."""
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


@contextmanager
def stop_postponed() -> Iterator[None]:
    """Keep a stop signal waiting until a short piece of work is whole. A second signal does not wait."""
    if threading.current_thread() is not threading.main_thread():  # no other thread is interrupted
        yield
        return
    usual = {int(number): signal.getsignal(number) for number in stop_signals()}
    waiting: list[int] = []

    def postpone(number: int, frame: FrameType | None) -> None:
        handler = usual[number]
        if waiting and callable(handler):
            handler(number, frame)
        waiting.append(number)

    try:
        with _handled_by(postpone):
            yield
    finally:
        if waiting:
            signal.raise_signal(waiting[0])


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in stop_signals()}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
