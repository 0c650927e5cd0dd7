"""Running a network over a volume, tile by tile."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from mrigui.engine import devices
from mrigui.engine.control import Control
from mrigui.engine.settings import TiledInference
from mrigui.engine.tiling import (
    Footprint,
    Source,
    Tile,
    plan_tiles,
    plan_windows,
    tile_around,
    voxels_in,
    window_weights,
)
from mrigui.errors import UserError
from mrigui.scans.volume import Array, Region

Tiles = Iterator[tuple[Region, Array, float]]
"""A region, its values, and the share of the work that is done."""
Locate = Callable[[Array], Array] | None
"""From a world position to an index of the tiled input."""

_LIVE_UPDATES = 32
_VOXELS_PER_UPDATE = 50_000
_VOXELS_IN_CPU_CACHE = 150_000  # larger tiles run slower on a CPU
_GPU_BATCH = 8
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
        inputs: Tensor | Source,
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
        inputs: Tensor | Source,
        size: Sequence[int],
        overlap: float,
        gaussian: bool,
        locate: Locate = None,
    ) -> Tiles:
        """As `run`, for a network that is not local: windows of a fixed size, averaged where they overlap.

        Each is yielded with the average so far. The whole volume comes last.
        """
        source, weights = _as_source(inputs), window_weights(size, gaussian)
        shape, waiting = source.shape, plan_windows(source.shape, size, overlap)
        if locate and self.control.focus is not None:
            point = locate(self.control.focus).tolist()
            waiting.sort(key=lambda window: window.distance(point))
        waiting.reverse()
        sums, counts = np.empty(0, np.float32), np.zeros(shape, np.float32)
        done, total, batch = 0, len(waiting), self.batch if isinstance(function, Batched) else 1
        while waiting:
            self.control.check()
            windows = _take_alike(waiting, batch if done else 1)
            if (values := self._compute(function, source, windows)) is None:
                if len(windows) == 1:
                    sides = " × ".join(map(str, size))
                    raise UserError(f"Memory ran out in this model's fixed window of {sides} voxels.")
                waiting, batch = waiting + windows[::-1], len(windows) // 2
                continue
            for window, each in zip(windows, values, strict=True):
                sums = sums if done else np.zeros((len(each), *shape), np.float32)
                sums[:, *window.core] += weights * each
                counts[window.core] += weights
                done += 1
                region = window.core if done < total else tuple(slice(0, side) for side in shape)
                yield region, sums[:, *region] / counts[region], done / total

    def _compute(self, function: Function, source: Source, tiles: list[Tile]) -> list[Array] | None:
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


def _as_source(inputs: Tensor | Source) -> Source:
    return inputs if isinstance(inputs, Source) else Source.of(inputs.numpy(force=True))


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
