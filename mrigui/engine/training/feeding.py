"""Getting a recipe's batches onto the device. On a GPU they are drawn ahead, while it works."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.recipe import Batch
from mrigui.engine.training.drawing_processes import DrawingProcesses, SeededBatch

_THREADS_WITHOUT_HELPERS = 4
_SECONDS_BEFORE_HELPERS = 1.0
"""Helper processes take seconds to start, so a run gets them once its own threads have drawn for this long."""
LANES = 8
"""Batches of one draw lie this many apart. Two, four or eight processes then each keep to lanes of their own."""


@dataclass(frozen=True)
class _NumberedDraws:
    """A run's draws, each of which follows from the seed and its number."""

    batches: Callable[[np.random.Generator], Iterator[Batch]]
    seed: int
    reuse: int

    def __call__(self, number: int) -> list[SeededBatch]:
        rng = np.random.default_rng([self.seed, number])
        seeds = rng.integers(2**63, size=self.reuse).tolist()
        batches = islice(self.batches(rng), self.reuse)
        return [SeededBatch(batch, seed) for batch, seed in zip(batches, seeds, strict=True)]


class _Place(NamedTuple):
    """Which draw a batch comes from, and which of that draw's batches it is."""

    draw: int
    use: int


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
        helpers: int = 0,
    ) -> None:
        """Each draw gives `reuse` batches. This process takes every `stride`th batch.

        If they are drawn `ahead`, so many processes as `helpers` says do that, or else threads.
        """
        self._draws = _NumberedDraws(draw, seed, reuse)
        self._device = device
        self._stride = stride
        self._helper_count = helpers if ahead else 0
        self._helpers: DrawingProcesses | None = None
        threads = helpers or _THREADS_WITHOUT_HELPERS
        self._threads = ThreadPoolExecutor(threads, "batches") if ahead else None
        self._draws_held = threads + (LANES if reuse > 1 else 1)
        self._coming: dict[int, Future[list[SeededBatch]]] = {}
        self._kept_draw = lru_cache(LANES if reuse > 1 else 0)(self._new_draw)
        self._seconds_drawn = 0.0
        self.seconds_waited = 0.0
        """How long `take` has waited for draws in all."""

    def take(self, number: int) -> SeededBatch:
        """The batch of this number, on the device."""
        place = self._place_of(number)
        began = time.monotonic()
        if self._threads:
            self._draw_ahead(self._threads, number)
            batches = self._coming[place.draw].result()
        else:
            batches = self._kept_draw(place.draw)
        self.seconds_waited += time.monotonic() - began
        batch, seed = batches[place.use]
        pinned = self._device.type == "cuda"
        on_device = {name: tensor.to(self._device, non_blocking=pinned) for name, tensor in batch.items()}
        return SeededBatch(on_device, seed)

    def _place_of(self, number: int) -> _Place:
        reuse = self._draws.reuse
        turn, lane = divmod(number, LANES)
        # Each lane starts at another point of its draw, so that the draws are spread evenly over the steps.
        draw_in_lane, use = divmod(turn + lane % reuse, reuse)
        return _Place(draw_in_lane * LANES + lane, use)

    def _draw_ahead(self, threads: ThreadPoolExecutor, number: int) -> None:
        """Have the draws of this process's next batches under way, from this number on, and forget any others."""
        if self._helper_count and not self._helpers and self._seconds_drawn >= _SECONDS_BEFORE_HELPERS:
            self._helpers = DrawingProcesses(self._draws, self._helper_count)
        coming: dict[int, Future[list[SeededBatch]]] = {}
        while len(coming) < self._draws_held:
            draw = self._place_of(number).draw
            if draw not in coming:
                coming[draw] = self._coming.get(draw) or threads.submit(self._new_draw, draw)
            number += self._stride
        self._coming = coming

    def _new_draw(self, number: int) -> list[SeededBatch]:
        """All the batches of one draw, in memory from which the device can fetch them by itself."""
        batches = self._helpers.draw(number, self._empty) if self._helpers else None
        if batches:
            return batches
        began = time.monotonic()
        batches = self._draws(number)
        self._seconds_drawn += time.monotonic() - began
        if self._device.type != "cuda":
            return batches
        return [SeededBatch(self._pinned(batch), seed) for batch, seed in batches]

    def _pinned(self, batch: Batch) -> Batch:
        with torch.cuda.device(self._device):  # or pinning would open a context on the first card
            return {name: tensor.contiguous().pin_memory() for name, tensor in batch.items()}

    def _empty(self, shape: torch.Size, dtype: torch.dtype) -> Tensor:
        if self._device.type != "cuda":
            return torch.empty(shape, dtype=dtype)
        with torch.cuda.device(self._device):
            return torch.empty(shape, dtype=dtype, pin_memory=True)

    def close(self) -> None:
        """End the threads and the helpers, and let go of the batches that are held."""
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        if self._helpers:
            self._helpers.close()
        self._coming = {}
        self._kept_draw.cache_clear()
