"""Getting a recipe's batches onto the device. On a GPU they are drawn ahead, while it works."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from mrigui.engine.recipe import Batch

_THREADS = 4
_BATCHES_AHEAD = 8
LANES = 8
"""Batches of one draw lie this many apart. Two, four or eight processes then each keep to lanes of their own."""


class SeededBatch(NamedTuple):
    """A batch, and the seed for torch's random numbers while it is used."""

    batch: Batch
    seed: int


class Feeder:
    """Hands out a run's batches by number.

    Batch number n follows from the seed and n alone, so drawing ahead and resuming change nothing.
    """

    def __init__(
        self,
        draw: Callable[[np.random.Generator], Iterator[Batch]],
        seed: int,
        device: torch.device,
        reuse: int = 1,
        stride: int = 1,
        ahead: bool = False,
    ) -> None:
        """Each draw gives `reuse` batches. This process takes every `stride`th batch, drawn `ahead` if asked."""
        self._draw = draw
        self._seed = seed
        self._device = device
        self._reuse = reuse
        self._stride = stride
        self._threads = ThreadPoolExecutor(_THREADS, "batches") if ahead else None
        self._coming: dict[int, Future[SeededBatch]] = {}
        draws_in_use = LANES + _THREADS if ahead else LANES
        self._kept_draw = lru_cache(draws_in_use)(self._new_draw)

    def take(self, number: int) -> SeededBatch:
        """The batch of this number, on the device."""
        if self._threads:
            self._draw_ahead(self._threads, number)
            batch, seed = self._coming.pop(number).result()
        else:
            batch, seed = self._numbered(number)
        pinned = self._device.type == "cuda"
        on_device = {name: tensor.to(self._device, non_blocking=pinned) for name, tensor in batch.items()}
        return SeededBatch(on_device, seed)

    def _draw_ahead(self, threads: ThreadPoolExecutor, first: int) -> None:
        """Have this process's next batches under way, from number `first` on, and forget any others."""
        coming = {}
        for number in range(first, first + _BATCHES_AHEAD * self._stride, self._stride):
            coming[number] = self._coming.get(number) or threads.submit(self._numbered, number)
        self._coming = coming

    def _numbered(self, number: int) -> SeededBatch:
        """The batch of this number, on the CPU."""
        turn, lane = divmod(number, LANES)
        # Each lane starts at another point of its draw, so that the draws are spread evenly over the steps.
        draw_in_lane, use = divmod(turn + lane % self._reuse, self._reuse)
        draw_number = draw_in_lane * LANES + lane
        batches = self._kept_draw(draw_number) if self._reuse > 1 else self._new_draw(draw_number)
        return batches[use]

    def _new_draw(self, number: int) -> list[SeededBatch]:
        """All the batches of one draw."""
        rng = np.random.default_rng([self._seed, number])
        seeds = rng.integers(2**63, size=self._reuse).tolist()
        batches = islice(self._draw(rng), self._reuse)
        return [SeededBatch(self._pinned(batch), seed) for batch, seed in zip(batches, seeds, strict=True)]

    def _pinned(self, batch: Batch) -> Batch:
        if self._device.type != "cuda":
            return batch
        with torch.cuda.device(self._device):  # or pinning would open a context on the first card
            return {name: tensor.contiguous().pin_memory() for name, tensor in batch.items()}

    def close(self) -> None:
        """End the threads, and let go of the batches that are held."""
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        self._kept_draw.cache_clear()
