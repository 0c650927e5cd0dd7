"""Drawing batches in further processes. Threads cannot keep a GPU fed, as they take turns at Python's one lock.

A draw follows from its number alone, so any process can make it. Whatever goes wrong with a helper, its caller makes
the draw itself, and a fault in the recipe is then raised where the user sees it.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, NamedTuple

import torch
from torch import Tensor

from mrigui.engine.recipe import Batch
from mrigui.engine.training.sharing import Shared, share
from mrigui.files import scratch_folder
from mrigui.helper_processes import start_helper

_MOST_SHARED_BYTES = 4 * 2**30
"""A larger data set is not copied for helpers. Its patches are large too, and NumPy cuts those without the lock."""
_PIPE_BYTES = 2**20
_GONE = (OSError, EOFError, pickle.UnpicklingError)

_log = logging.getLogger(__name__)


class SeededBatch(NamedTuple):
    """A batch, and the seed for torch's random numbers while it is used."""

    batch: Batch
    seed: int


Draw = Callable[[int], list[SeededBatch]]
"""Makes the draw of a number."""
Allocate = Callable[[torch.Size, torch.dtype], Tensor]
"""Makes an empty tensor on the CPU, for a helper's answer to be read into."""


class DrawingProcesses:
    """Helper processes that each hold a copy of a `Draw`. They start in the background."""

    def __init__(self, draw: Draw, count: int) -> None:
        self._idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
        self._resources = ExitStack()
        self._starter = threading.Thread(target=self._start, args=(draw, count), name="batches-starter")
        self._starter.start()

    def _start(self, draw: Draw, count: int) -> None:
        try:
            folder = self._resources.enter_context(scratch_folder())
            shared = share(draw, folder / "arrays", _MOST_SHARED_BYTES)
            helpers = [self._new_helper() for _ in range(count)]
            for helper in helpers:
                _send(helper, shared)
            for helper in helpers:
                pickle.load(_answers_of(helper))
                self._idle.put(helper)
        except Exception:  # a user's recipe may hold anything, and may live in a script that no helper can import
            _log.info("Batches are drawn in threads, since no helper process could take the recipe.", exc_info=True)

    def _new_helper(self) -> subprocess.Popen[bytes]:
        helper = start_helper(__name__, _PIPE_BYTES, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        self._resources.callback(_stop, helper)
        return helper

    def wait_until_started(self) -> None:
        """Return once every helper is ready, or has failed to start."""
        self._starter.join()

    def draw(self, number: int, allocate: Allocate) -> list[SeededBatch] | None:
        """Have a helper make a draw. The answer is None if none is ready, or if it fails."""
        try:
            helper = self._idle.get_nowait()
        except Empty:
            return None
        try:
            _send(helper, number)
            batches = _read_draw(_answers_of(helper), allocate)
        except _GONE:
            _log.info("A process that drew batches has ended.", exc_info=True)
            return None
        self._idle.put(helper)
        return batches

    def close(self) -> None:
        """End the helpers, and remove their copy of the data."""
        self.wait_until_started()
        self._resources.close()


def _send(helper: subprocess.Popen[bytes], message: object) -> None:
    assert helper.stdin
    pickle.dump(message, helper.stdin)
    helper.stdin.flush()


def _answers_of(helper: subprocess.Popen[bytes]) -> IO[bytes]:
    assert helper.stdout
    return helper.stdout


def _stop(helper: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), helper:
        helper.kill()


def _bytes_of(tensor: Tensor) -> memoryview:
    """The memory of a contiguous tensor."""
    return tensor.reshape(-1).view(torch.uint8).numpy().data


def _write_draw(batches: list[SeededBatch], answers: IO[bytes]) -> None:
    """Write the seeds and the tensors' forms, and then their bare bytes, which can be read straight into place."""
    forms = [({name: (part.shape, part.dtype) for name, part in batch.items()}, seed) for batch, seed in batches]
    pickle.dump(forms, answers)
    for batch, _ in batches:
        for tensor in batch.values():
            answers.write(_bytes_of(tensor.resolve_conj().clone(memory_format=torch.contiguous_format)))
    answers.flush()


def _read_draw(answers: IO[bytes], allocate: Allocate) -> list[SeededBatch]:
    batches = []
    for forms, seed in pickle.load(answers):
        batch = {name: allocate(shape, dtype) for name, (shape, dtype) in forms.items()}
        for tensor in batch.values():
            if answers.readinto(_bytes_of(tensor)) < tensor.nbytes:  # type: ignore[attr-defined]
                raise EOFError
        batches.append(SeededBatch(batch, seed))
    return batches


def serve() -> None:
    """Make draws as a helper process, until the parent closes the pipe or ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the run decides when it ends
    with os.fdopen(0, "rb") as requests, os.fdopen(1, "wb") as answers, Path(os.devnull).open("w") as nowhere:
        sys.stdout = nowhere
        shared: Shared = pickle.load(requests)
        draw: Draw = shared.load()
        pickle.dump("ready", answers)
        answers.flush()
        while requests.peek(1):
            _write_draw(draw(pickle.load(requests)), answers)
