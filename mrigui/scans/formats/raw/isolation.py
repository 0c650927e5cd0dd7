"""Reading in a helper process, since HDF5 and SciPy's MATLAB reader can crash or hang on a damaged file.

It is not one of multiprocessing's, which would run a user's script again as it starts.
"""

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
from typing import Any, TypeVar

from mrigui.errors import UserError

Value = TypeVar("Value")
_HELPER_FLAG = "--read-for-parent"
"""Makes the self-contained app, which has no Python to call, run `serve`."""
LEAST_SECONDS, _SECONDS_PER_BYTE = 30.0, 1e-6


class _Helper:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., Value], path: Path, source: object) -> Value:
        request = pickle.dumps(
            (function, path, source, Path.cwd(), LEAST_SECONDS + _SECONDS_PER_BYTE * path.stat().st_size)
        )
        with self._lock:
            # An earlier file may have left a used helper in a bad state.
            for _ in range(2 if self._process else 1):
                if (answer := self._ask(request)) is not None:
                    break
            else:
                raise UserError(f"{source} is damaged: its format's library crashed on it, or did not finish.")
        value: Value
        value, error = answer
        if error:
            raise error
        return value

    def _ask(self, request: bytes) -> tuple[Any, Exception | None] | None:
        process = self._process = self._process or _started()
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
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


def _started() -> subprocess.Popen[bytes]:
    arguments = [_HELPER_FLAG] if getattr(sys, "frozen", False) else ["-Pc", f"from {__name__} import serve; serve()"]
    return subprocess.Popen(
        [sys.executable, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parents[4]), *sys.path]))},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def serve() -> None:
    """Until the parent closes the pipe, or ends."""
    with os.fdopen(0, "rb") as requests, os.fdopen(1, "wb") as answers, Path(os.devnull).open("w") as nowhere:
        sys.stdout = nowhere
        while requests.peek(1):
            function, path, source, folder, seconds = pickle.load(requests)
            faulthandler.dump_traceback_later(seconds, file=nowhere, exit=True)
            try:
                with chdir(folder):
                    pickle.dump((function(path, source), None), answers, pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                pickle.dump((None, error), answers)
            faulthandler.cancel_dump_traceback_later()
            answers.flush()


helper = _Helper()
atexit.register(helper.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Helper.__init__(helper))  # the pipes are the parent's
