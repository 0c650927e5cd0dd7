"""Getting a recipe's batches onto the device. On a GPU they are drawn ahead, while it works."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from mrigui.engine.recipe import Batch

_THREADS, _BATCHES_AHEAD = 4, 8


class Feeder:
    """Batch number n follows from the seed and n alone, so drawing ahead changes nothing."""

    def __init__(
        self, draw: Callable[[np.random.Generator], Batch], seed: int, device: torch.device, stride: int, ahead: bool
    ) -> None:
        """This process takes every `stride`th batch."""
        self._draw, self._seed, self._device, self._stride = draw, seed, device, stride
        self._threads = ThreadPoolExecutor(_THREADS, "batches") if ahead else None
        self._coming: dict[int, Future[tuple[Batch, int]]] = {}

    def take(self, number: int) -> tuple[Batch, int]:
        """The batch, and the seed for torch's random numbers while it is used."""
        if self._threads:
            numbers = range(number, number + _BATCHES_AHEAD * self._stride, self._stride)
            self._coming = {n: self._coming.get(n) or self._threads.submit(self._drawn, n) for n in numbers}
        batch, seed = self._coming.pop(number).result() if self._threads else self._drawn(number)
        pinned = self._device.type == "cuda"
        return {name: tensor.to(self._device, non_blocking=pinned) for name, tensor in batch.items()}, seed

    def _drawn(self, number: int) -> tuple[Batch, int]:
        rng = np.random.default_rng([self._seed, number])
        seed, batch = int(rng.integers(2**63)), self._draw(rng)
        if self._device.type == "cuda":
            with torch.cuda.device(self._device):  # or pinning would open a context on the first card
                batch = {name: tensor.contiguous().pin_memory() for name, tensor in batch.items()}
        return batch, seed

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
