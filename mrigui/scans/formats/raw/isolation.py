"""Reading in a helper process, since HDF5, ITK and SciPy's MATLAB reader can crash or hang on a damaged file."""

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from mrigui.errors import UserError
from mrigui.files import remove_abandoned_scratch
from mrigui.helper_processes import start_helper

Value = TypeVar("Value")
LEAST_SECONDS = 30.0
_SECONDS_PER_BYTE = 1e-6


class _Request(NamedTuple):
    """A call of `function(path, source)` for the helper to make, and the time that it may take."""

    function: Callable[..., Any]
    path: Path
    source: object
    working_folder: Path
    seconds: float


class _Answer(NamedTuple):
    """What the function returned, or what it raised."""

    value: Any = None
    error: Exception | None = None


class _Helper:
    """The helper process, which is started when it is first needed and reads one file at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., Value], path: Path, source: object) -> Value:
        """Call `function(path, source)` in the helper. Raises `UserError` if that crashes or takes too long."""
        seconds = LEAST_SECONDS + _SECONDS_PER_BYTE * path.stat().st_size
        request = pickle.dumps(_Request(function, path, source, Path.cwd(), seconds))
        with self._lock:
            was_used = self._process is not None
            answer = self._ask(request)
            # An earlier file may have left a used helper in a bad state, so a fresh one has a try too.
            if answer is None and was_used:
                answer = self._ask(request)
        if answer is None:
            raise UserError(f"{source} is damaged: its format's library crashed on it, or did not finish.")
        if answer.error:
            raise answer.error
        value: Value = answer.value
        return value

    def _ask(self, request: bytes) -> _Answer | None:
        """Send a request and wait for its answer. If none comes, the process is stopped."""
        if self._process is None:
            self._process = start_helper(__name__)
        process = self._process
        assert process.stdin
        assert process.stdout
        answer = None
        try:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                process.stdin.write(request)
                process.stdin.flush()
                answer = pickle.load(process.stdout)
        finally:
            if answer is None:
                self.stop()
        return answer

    def stop(self) -> None:
        """End the process. The next call starts a new one."""
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()
            # It may have been killed with a patient's scan unpacked.
            remove_abandoned_scratch.cache_clear()
            remove_abandoned_scratch()


def serve() -> None:
    """Answer requests as the helper process, until the parent closes the pipe or ends."""
    with os.fdopen(0, "rb") as requests, os.fdopen(1, "wb") as answers, Path(os.devnull).open("w") as nowhere:
        sys.stdout = nowhere
        while requests.peek(1):
            _answer(pickle.load(requests), answers, nowhere)


def _answer(request: _Request, answers: IO[bytes], nowhere: IO[str]) -> None:
    # This ends the process even while a library's C code is stuck in a loop.
    faulthandler.dump_traceback_later(request.seconds, file=nowhere, exit=True)
    try:
        with chdir(request.working_folder):
            value = request.function(request.path, request.source)
            pickle.dump(_Answer(value=value), answers, pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        pickle.dump(_Answer(error=error), answers)
    faulthandler.cancel_dump_traceback_later()
    answers.flush()


helper = _Helper()
atexit.register(helper.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Helper.__init__(helper))  # the pipes are the parent's
