"""Keeping an Apple GPU to one thread at a time. torch aborts the whole process if two threads use it at once."""

import threading
import weakref


class _Turn:
    """What the thread that has the GPU holds. Python drops it when that thread ends."""


_lock = threading.Lock()
_of_this_thread = threading.local()
_held: weakref.WeakSet[_Turn] = weakref.WeakSet()


def take_turn() -> bool:
    """Give this thread the GPU until the thread ends. It is False while another thread has it."""
    with _lock:
        if not _held:
            _of_this_thread.turn = _Turn()
            _held.add(_of_this_thread.turn)
        return hasattr(_of_this_thread, "turn")
