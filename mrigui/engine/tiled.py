"""Running a network over a volume, tile by tile."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from mrigui.engine import devices
from mrigui.engine.control import Control
from mrigui.engine.settings import TiledInference
from mrigui.engine.tiling import Footprint, Tile, plan_tiles, plan_windows, voxels_in, window_weights
from mrigui.errors import UserError
from mrigui.scans.volume import Array, Region

_LIVE_UPDATES = 32
_VOXELS_PER_UPDATE = 50_000
_VOXELS_IN_CPU_CACHE = 150_000  # larger tiles run slower on a CPU


@dataclass(frozen=True)
class Tiler:
    device: torch.device
    budget_bytes: int
    control: Control = field(default_factory=Control)
    tile: int | None = None
    border: int | None = None

    @classmethod
    def of(cls, settings: TiledInference, control: Control) -> "Tiler":
        device = devices.choose_device(settings.device)
        return cls(device, devices.tile_budget(device, settings.memory), control, settings.tile, settings.border)

    def run(
        self,
        function: Callable[[Tensor], Tensor],
        inputs: Tensor,
        footprint: Footprint,
        locate: Callable[[Array], Array] | None = None,
    ) -> Iterator[tuple[Region, Array, float]]:
        """Yield each core with its values and the share done, nearest the control's focus first.

        `inputs`, and what `function` takes and returns, are (channel, *space). `locate` turns a world position into
        an index of `inputs`.
        """
        shape = inputs.shape[1:]
        if self.border is not None:
            footprint = replace(footprint, border=tuple(self.border if needed else 0 for needed in footprint.border))
        updates = max(1, min(_LIVE_UPDATES, shape.numel() // _VOXELS_PER_UPDATE))
        if self.device.type == "cpu":
            updates = max(updates, shape.numel() // _VOXELS_IN_CPU_CACHE)
        waiting = plan_tiles(shape, footprint, int(self.budget_bytes / footprint.bytes_per_voxel), updates, self.tile)
        if not waiting:
            raise UserError(
                f"Setting memory ({self.budget_bytes / devices.GIGABYTE:.2g} GB) is too small for a single tile: "
                "raise it, or lower the border."
            )
        waiting.reverse()
        sorted_for, done = None, 0
        while waiting:
            self.control.check()
            if locate and (focus := self.control.focus) is not None and focus is not sorted_for:
                point, sorted_for = locate(focus).tolist(), focus
                waiting.sort(key=lambda tile: -tile.distance(point))
            tile = waiting.pop()
            values = self._compute(function, inputs, tile)
            if values is None:
                waiting, sorted_for = _smaller([*waiting, tile], shape, footprint, voxels_in(tile.padded) // 2), None
            else:
                done += voxels_in(tile.core)
                yield tile.core, values, done / shape.numel()

    def blend(
        self,
        function: Callable[[Tensor], Tensor],
        inputs: Tensor,
        size: Sequence[int],
        overlap: float,
        gaussian: bool,
        locate: Callable[[Array], Array] | None = None,
    ) -> Iterator[tuple[Region, Array, float]]:
        """As `run`, for a network that is not local: windows of a fixed size, averaged where they overlap.

        Each is yielded with the average so far. The whole volume comes last.
        """
        shape, weights = inputs.shape[1:], window_weights(size, gaussian)
        windows = plan_windows(shape, size, overlap)
        if locate and self.control.focus is not None:
            point = locate(self.control.focus).tolist()
            windows.sort(key=lambda window: window.distance(point))
        sums, counts = np.empty(0, np.float32), np.zeros(shape, np.float32)
        for number, window in enumerate(windows, 1):
            self.control.check()
            if (values := self._compute(function, inputs, window)) is None:
                raise UserError(f"Memory ran out in this model's fixed window of {' × '.join(map(str, size))} voxels.")
            sums = sums if number > 1 else np.zeros((len(values), *shape), np.float32)
            sums[:, *window.core] += weights * values
            counts[window.core] += weights
            region = window.core if number < len(windows) else tuple(slice(0, side) for side in shape)
            yield region, sums[:, *region] / counts[region], number / len(windows)

    def _compute(self, function: Callable[[Tensor], Tensor], inputs: Tensor, tile: Tile) -> Array | None:
        """None if memory ran out."""
        try:
            with torch.inference_mode():
                output = function(inputs[:, *tile.padded].to(self.device))
                return output[:, *tile.core_in_padded].cpu().numpy()
        except (RuntimeError, MemoryError) as error:
            if devices.is_out_of_memory(error):
                return None
            raise


def _smaller(tiles: list[Tile], shape: Sequence[int], footprint: Footprint, max_voxels: int) -> list[Tile]:
    plans = [plan_tiles(shape, footprint, max_voxels, region=tile.core) for tile in tiles]
    if not all(plans):
        raise UserError("Memory ran out even with the smallest tiles: close other programs, or set another device.")
    return [tile for plan in plans for tile in plan]
