"""Getting a recipe's batches onto the device. On a GPU they are drawn ahead, while it works."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import islice

import numpy as np
import torch

from mrigui.engine.recipe import Batch

_THREADS, _BATCHES_AHEAD = 4, 8
LANES = 8
"""Batches of one draw lie this many apart. Two, four or eight processes then each keep to lanes of their own."""


class Feeder:
    """Batch number n follows from the seed and n alone, so drawing ahead and resuming change nothing."""

    def __init__(
        self,
        draw: Callable[[np.random.Generator], Iterator[Batch]],
        seed: int,
        device: torch.device,
        reuse: int = 1,
        stride: int = 1,
        ahead: bool = False,
    ) -> None:
        """This process takes every `stride`th batch."""
        self._draw, self._seed, self._device, self._reuse, self._stride = draw, seed, device, reuse, stride
        self._threads = ThreadPoolExecutor(_THREADS, "batches") if ahead else None
        self._coming: dict[int, Future[tuple[Batch, int]]] = {}
        self._kept = lru_cache(LANES + _THREADS * ahead)(self._drawn)

    def take(self, number: int) -> tuple[Batch, int]:
        """The batch, and the seed for torch's random numbers while it is used."""
        if self._threads:
            numbers = range(number, number + _BATCHES_AHEAD * self._stride, self._stride)
            self._coming = {n: self._coming.get(n) or self._threads.submit(self._numbered, n) for n in numbers}
        batch, seed = self._coming.pop(number).result() if self._threads else self._numbered(number)
        pinned = self._device.type == "cuda"
        return {name: tensor.to(self._device, non_blocking=pinned) for name, tensor in batch.items()}, seed

    def _numbered(self, number: int) -> tuple[Batch, int]:
        turn, lane = divmod(number, LANES)
        # Each lane starts at another point of its draw, so that the draws are spread evenly over the steps.
        draw, use = divmod(turn + lane % self._reuse, self._reuse)
        return (self._kept if self._reuse > 1 else self._drawn)(draw * LANES + lane)[use]

    def _drawn(self, number: int) -> list[tuple[Batch, int]]:
        rng = np.random.default_rng([self._seed, number])
        seeds = rng.integers(2**63, size=self._reuse).tolist()
        return list(zip(map(self._pinned, islice(self._draw(rng), self._reuse)), seeds, strict=True))

    def _pinned(self, batch: Batch) -> Batch:
        if self._device.type != "cuda":
            return batch
        with torch.cuda.device(self._device):  # or pinning would open a context on the first card
            return {name: tensor.contiguous().pin_memory() for name, tensor in batch.items()}

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        self._kept.cache_clear()
