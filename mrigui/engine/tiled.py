"""Running a network over a volume, tile by tile."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.engine.hardware import devices
from mrigui.engine.settings import TiledInference
from mrigui.engine.tile_planning import (
    Footprint,
    Tile,
    TileSource,
    plan_tiles,
    plan_windows,
    tile_around,
    voxels_in,
    window_weights,
)
from mrigui.errors import UserError
from mrigui.scans.voxels import Array, Region

Tiles = Iterator[tuple[Region, Array, float]]
"""A region, its values, and the share of the work that is done."""
Locate = Callable[[Array], Array] | None
"""From a world position to an index of the tiled input."""

_LIVE_UPDATES = 32
_VOXELS_PER_UPDATE = 50_000
_VOXELS_IN_CPU_CACHE = 150_000  # larger tiles run slower on a CPU
_GPU_BATCH = 8
_COPIES_OF_SUMS = 5  # with those that a caller makes of the whole average
_GLIMPSE_SIDE, _LONGEST_WAIT = 16, 1 / 20


@dataclass(frozen=True)
class Batched:
    """For a 3D network. A 2D one needs no such thing, since the slices of a tile are its batch."""

    compute: Callable[[Tensor, Region], Tensor]
    """From a stack of tiles and the core that they have in common, to the values in that core."""


Function = Callable[[Tensor], Tensor] | Batched


@dataclass(frozen=True)
class Tiler:
    device: torch.device
    budget_bytes: int
    control: Control = field(default_factory=Control)
    tile: int | None = None
    border: int | None = None
    batch: int = 1
    """The most tiles that go through a network at once."""

    @classmethod
    def of(cls, settings: TiledInference, control: Control) -> "Tiler":
        device = devices.choose_device(settings.device)
        budget, batch = devices.tile_budget(device, settings.memory), 1 if device.type == "cpu" else _GPU_BATCH
        return cls(device, budget, control, settings.tile, settings.border, batch)

    def run(
        self,
        function: Function,
        inputs: Tensor | TileSource,
        footprint: Footprint,
        locate: Locate = None,
    ) -> Tiles:
        """Yield each core, nearest the control's focus first. That first one may be yielded again in a larger one.

        `inputs`, and what `function` takes and returns, are (channel, *space).
        """
        source = _as_source(inputs)
        shape, voxels = source.shape, math.prod(source.shape)
        if self.border is not None:
            footprint = replace(footprint, border=tuple(self.border if needed else 0 for needed in footprint.border))
        updates = max(1, min(_LIVE_UPDATES, voxels // _VOXELS_PER_UPDATE))
        if self.device.type == "cpu":
            updates = max(updates, voxels // _VOXELS_IN_CPU_CACHE)
        max_voxels = int(self.budget_bytes / footprint.bytes_per_voxel)
        waiting = plan_tiles(shape, footprint, max_voxels, updates, self.tile)
        if not waiting:
            raise UserError(
                f"Setting memory ({self.budget_bytes / devices.GIGABYTE:.2g} GB) is too small for a single tile: "
                "raise it, or lower the border."
            )
        if locate and self.control.focus is not None:
            # Wide borders make for few and large tiles, and the user is looking at one spot.
            glimpse = tile_around(locate(self.control.focus).tolist(), _GLIMPSE_SIDE, shape, footprint)
            worthwhile = len(waiting) * _LONGEST_WAIT < 1 and 4 * voxels_in(glimpse.padded) < voxels_in(
                waiting[0].padded
            )
            if worthwhile and (values := self._compute(function, source, [glimpse])) is not None:
                yield glimpse.core, values[0], voxels_in(glimpse.padded) / sum(voxels_in(t.padded) for t in waiting)
        waiting.reverse()
        sorted_for, done, batch = None, 0, self.batch if isinstance(function, Batched) else 1
        while waiting:
            self.control.check()
            if locate and (focus := self.control.focus) is not None and focus is not sorted_for:
                point, sorted_for = locate(focus).tolist(), focus
                waiting.sort(key=lambda tile: -tile.distance(point))
            tiles = _take_alike(waiting, min(batch, max_voxels // voxels_in(waiting[-1].padded)) if done else 1)
            if (values := self._compute(function, source, tiles)) is not None:
                for tile, each in zip(tiles, values, strict=True):
                    done += voxels_in(tile.core)
                    yield tile.core, each, done / voxels
            elif len(tiles) > 1:
                waiting, batch = waiting + tiles[::-1], len(tiles) // 2
            else:
                waiting, sorted_for = _smaller(waiting + tiles, shape, footprint, voxels_in(tiles[0].padded) // 2), None

    def blend(
        self,
        function: Function,
        inputs: Tensor | TileSource,
        outputs: int,
        size: Sequence[int],
        overlap: float,
        gaussian: bool,
        locate: Locate = None,
    ) -> Tiles:
        """As `run`, for a network that is not local: windows of a fixed size, averaged where they overlap.

        Each is yielded with the average so far, and the whole volume last. Where that would not fit the budget, the
        windows go in layers along the first axis, and only one layer's sums are held.
        """
        source, weights, done = _as_source(inputs), window_weights(size, gaussian), 0
        shape, windows = source.shape, plan_windows(source.shape, size, overlap)
        fits = 4 * (_COPIES_OF_SUMS * outputs + 1) * math.prod(shape) <= self.budget_bytes
        layers = [windows] if fits else [list(layer) for _, layer in groupby(windows, lambda window: window.core[0])]
        depth, top = shape[0] if fits else size[0], 0
        held = np.zeros((outputs + 1, depth, *shape[1:]), np.float32)
        sums, counts = held[:-1], held[-1]
        for layer in layers:
            if shift := layer[0].core[0].start - top:
                for index in range(depth):
                    held[:, index] = held[:, index + shift] if index + shift < depth else 0
                top += shift
            for window, values in self._through_windows(function, source, layer, locate):
                across, *plane = window.core
                place, done = (slice(across.start - top, across.stop - top), *plane), done + 1
                sums[:, *place] += weights * values
                counts[place] += weights
                if fits and done == len(windows):
                    yield tuple(slice(0, side) for side in shape), sums / counts, 1.0
                else:
                    yield window.core, sums[:, *place] / counts[place], done / len(windows)

    def _through_windows(
        self, function: Function, source: TileSource, windows: list[Tile], locate: Locate
    ) -> Iterator[tuple[Tile, Array]]:
        waiting, batch = list(windows), self.batch if isinstance(function, Batched) else 1
        if locate and self.control.focus is not None:
            point = locate(self.control.focus).tolist()
            waiting.sort(key=lambda window: window.distance(point))
        waiting.reverse()
        while waiting:
            self.control.check()
            taken = _take_alike(waiting, batch if len(waiting) < len(windows) else 1)
            if (values := self._compute(function, source, taken)) is not None:
                yield from zip(taken, values, strict=True)
            elif len(taken) > 1:
                waiting, batch = waiting + taken[::-1], len(taken) // 2
            else:
                sides = " × ".join(str(part.stop - part.start) for part in taken[0].core)
                raise UserError(f"Memory ran out in this model's fixed window of {sides} voxels.")

    def _compute(self, function: Function, source: TileSource, tiles: list[Tile]) -> list[Array] | None:
        """None if memory ran out."""
        try:
            with torch.inference_mode():
                parts = [torch.from_numpy(source.read(tile.padded)).to(self.device) for tile in tiles]
                stack, core = torch.stack(parts) if len(parts) > 1 else parts[0][None], tiles[0].core_in_padded
                if isinstance(function, Batched):
                    return list(function.compute(stack, core).cpu().numpy())
                return [function(stack[0])[:, *core].cpu().numpy()]
        except (RuntimeError, MemoryError) as error:
            if devices.is_out_of_memory(error):
                return None
            raise


def assembled(tiles: Tiles, shape: tuple[int, ...]) -> Array:
    """`shape` is that of the whole, with any channels."""
    whole = np.empty(shape, np.float32)
    for region, values, _ in tiles:
        whole[(slice(None),) * (whole.ndim - len(region)) + region] = values
    return whole


def _as_source(inputs: Tensor | TileSource) -> TileSource:
    return inputs if isinstance(inputs, TileSource) else TileSource.of(inputs.numpy(force=True))


def _take_alike(waiting: list[Tile], count: int) -> list[Tile]:
    """Remove the last tile, and the next ones of its form, up to `count` in all."""
    form, taken = waiting[-1].form, list[Tile]()
    for index in reversed(range(len(waiting))):
        if waiting[index].form == form:
            taken.append(waiting.pop(index))
            if len(taken) >= count:
                break
    return taken


def _smaller(tiles: list[Tile], shape: Sequence[int], footprint: Footprint, max_voxels: int) -> list[Tile]:
    plans = [plan_tiles(shape, footprint, max_voxels, region=tile.core) for tile in tiles]
    if not all(plans):
        raise UserError("Memory ran out even with the smallest tiles: close other programs, or set another device.")
    return [tile for plan in plans for tile in plan]
