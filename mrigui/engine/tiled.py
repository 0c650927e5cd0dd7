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
from mrigui.engine.settings import MixedInference, TiledInference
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
from mrigui.errors import UserError, is_out_of_memory
from mrigui.scans.voxels import Array, Region

Tiles = Iterator[tuple[Region, Array, float]]
"""A region, its values, and the share of the work that is done."""
Locate = Callable[[Array], Array] | None
"""Turns a world position into an index of the tiled input."""

_LIVE_UPDATES = 32
_VOXELS_PER_UPDATE = 50_000
_VOXELS_IN_CPU_CACHE = 512**2  # a whole large slice; much larger tiles run slower on a CPU
_GPU_BATCH = 8
_BFLOAT16_FROM_VOXELS = 1_000_000  # a smaller scan is done in a moment anyway
_COPIES_OF_SUMS = 5  # with those that a caller makes of the whole average
_FLOAT32_BYTES = 4
# A glimpse is a small tile at the focus. It goes first where a planned tile is more than this share of the work, and
# is several times its size.
_GLIMPSE_SIDE = 16
_LONGEST_WAIT = 1 / 20
_LEAST_GLIMPSE_GAIN = 4


@dataclass(frozen=True)
class Batched:
    """A 3D network that takes several tiles at once.

    A 2D one needs no such thing, since the slices of a tile are its batch.
    """

    compute: Callable[[Tensor, Region], Tensor]
    """Takes a stack of tiles and the core that they have in common, and gives the values in that core."""


Function = Callable[[Tensor], Tensor] | Batched


@dataclass(frozen=True)
class Tiler:
    """Runs a function over a volume in tiles that fit a memory budget, and in smaller ones if memory runs out."""

    device: torch.device
    budget_bytes: int
    control: Control = field(default_factory=Control)
    tile: int | None = None
    """The longest side of a core, if the user set it."""
    border: int | None = None
    """The border, if the user set one in place of the network's own."""
    batch: int = 1
    """The most tiles that go through a network at once."""
    has_bfloat16: bool = False
    """Whether a large scan may go through a network in bfloat16, if its footprint says that the network bears it."""

    @classmethod
    def of(cls, settings: TiledInference, control: Control) -> "Tiler":
        """The tiler that the settings ask for."""
        device = devices.choose_device(settings.device)
        budget = devices.tile_budget(device, settings.memory)
        batch = 1 if device.type == "cpu" else _GPU_BATCH
        is_wanted = isinstance(settings, MixedInference) and settings.precision == "auto"
        has_bfloat16 = is_wanted and device.type == "cpu" and devices.mixed_precision(device, "auto") is not None
        return cls(device, budget, control, settings.tile, settings.border, batch, has_bfloat16)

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
        voxels = math.prod(source.shape)
        if self.has_bfloat16 and footprint.bears_bfloat16 and voxels >= _BFLOAT16_FROM_VOXELS:
            function = _in_bfloat16(function)
        footprint = self._with_own_border(footprint)
        max_voxels = int(self.budget_bytes / footprint.bytes_per_voxel)
        waiting = self._plan(source.shape, footprint, max_voxels)
        yield from self._glimpse(function, source, footprint, locate, waiting)

        waiting.reverse()  # tiles are taken from the end
        batch = self._batch_for(function)
        sorted_for = None
        voxels_done = 0
        while waiting:
            self.control.check()
            focus = self.control.focus
            if locate and focus is not None and focus is not sorted_for:
                _sort_nearest_last(waiting, locate(focus).tolist())
                sorted_for = focus
            # The first tile goes alone, so that something is shown soon.
            count = min(batch, max_voxels // voxels_in(waiting[-1].padded)) if voxels_done else 1
            tiles = _take_alike(waiting, count)
            cores = self._compute(function, source, tiles)
            if cores is not None:
                for tile, values in zip(tiles, cores, strict=True):
                    voxels_done += voxels_in(tile.core)
                    yield tile.core, values, voxels_done / voxels
            elif len(tiles) > 1:
                waiting.extend(reversed(tiles))
                batch = len(tiles) // 2
            else:
                waiting = _smaller(waiting + tiles, source.shape, footprint, voxels_in(tiles[0].padded) // 2)
                sorted_for = None

    def _with_own_border(self, footprint: Footprint) -> Footprint:
        """The footprint with the user's border, if one is set, on each axis that needs a border."""
        if self.border is None:
            return footprint
        return replace(footprint, border=tuple(self.border if needed else 0 for needed in footprint.border))

    def _batch_for(self, function: Function) -> int:
        return self.batch if isinstance(function, Batched) else 1

    def _plan(self, shape: tuple[int, ...], footprint: Footprint, max_voxels: int) -> list[Tile]:
        """Plan tiles that fit the budget, and enough of them for a lively view and for a CPU's cache."""
        voxels = math.prod(shape)
        updates = max(1, min(_LIVE_UPDATES, voxels // _VOXELS_PER_UPDATE))
        if self.device.type == "cpu":
            updates = max(updates, voxels // _VOXELS_IN_CPU_CACHE)
        tiles = plan_tiles(shape, footprint, max_voxels, updates, self.tile)
        if not tiles:
            raise UserError(
                f"Setting memory ({self.budget_bytes / devices.GIGABYTE:.2g} GB) is too small for a single tile: "
                "raise it, or lower the border."
            )
        return tiles

    def _glimpse(
        self, function: Function, source: TileSource, footprint: Footprint, locate: Locate, planned: list[Tile]
    ) -> Tiles:
        """Yield a small tile at the focus, if the planned ones would keep the user waiting.

        Wide borders make for few and large tiles, and the user is looking at one spot.
        """
        focus = self.control.focus
        if not locate or focus is None:
            return
        glimpse = tile_around(locate(focus).tolist(), _GLIMPSE_SIDE, source.shape, footprint)
        work = voxels_in(glimpse.padded)
        wait_is_long = len(planned) * _LONGEST_WAIT < 1
        is_much_sooner = _LEAST_GLIMPSE_GAIN * work < voxels_in(planned[0].padded)
        if not (wait_is_long and is_much_sooner):
            return
        cores = self._compute(function, source, [glimpse])
        if cores is not None:
            yield glimpse.core, cores[0], work / sum(voxels_in(tile.padded) for tile in planned)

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
        """Run a network that is not local, as `run` does, in windows of a fixed size that are averaged in overlaps.

        Each window is yielded with the average so far, and the whole volume last. Where that would not fit the budget,
        the windows go in layers along the first axis, and only one layer's sums are held. `outputs` is the number of
        channels that `function` returns.
        """
        source = _as_source(inputs)
        windows = plan_windows(source.shape, size, overlap)
        return self.blend_windows(function, source, outputs, windows, window_weights(size, gaussian), locate)

    def blend_windows(
        self, function: Function, source: TileSource, outputs: int, windows: list[Tile], weights: Array, locate: Locate
    ) -> Tiles:
        """As `blend`, in the caller's own windows, which rise along the first axis and have the shape of `weights`."""
        shape = source.shape
        whole_fits = _FLOAT32_BYTES * (_COPIES_OF_SUMS * outputs + 1) * math.prod(shape) <= self.budget_bytes
        if whole_fits:
            layers = [windows]
            depth = shape[0]
        else:
            layers = [list(layer) for _, layer in groupby(windows, lambda window: window.core[0])]
            depth = weights.shape[0]
        average = _RunningAverage(outputs, (depth, *shape[1:]), weights)
        windows_done = 0
        for layer in layers:
            average.move_to(layer[0].core[0].start)
            for window, values in self._through_windows(function, source, layer, locate):
                average.add(window.core, values)
                windows_done += 1
                if whole_fits and windows_done == len(windows):
                    region = tuple(slice(0, side) for side in shape)
                else:
                    region = window.core
                yield region, average.within(region), windows_done / len(windows)

    def _through_windows(
        self, function: Function, source: TileSource, windows: list[Tile], locate: Locate
    ) -> Iterator[tuple[Tile, Array]]:
        """Yield each window with its values, nearest the focus first."""
        waiting = list(windows)
        focus = self.control.focus
        if locate and focus is not None:
            point = locate(focus).tolist()
            waiting.sort(key=lambda window: window.distance(point))
        waiting.reverse()  # windows are taken from the end
        batch = self._batch_for(function)
        while waiting:
            self.control.check()
            is_first = len(waiting) == len(windows)
            taken = _take_alike(waiting, 1 if is_first else batch)
            values = self._compute(function, source, taken)
            if values is not None:
                yield from zip(taken, values, strict=True)
            elif len(taken) > 1:
                waiting.extend(reversed(taken))
                batch = len(taken) // 2
            else:
                sides = " × ".join(str(part.stop - part.start) for part in taken[0].core)
                raise UserError(f"Memory ran out in this model's fixed window of {sides} voxels.")

    def _compute(self, function: Function, source: TileSource, tiles: list[Tile]) -> list[Array] | None:
        """The values in the cores of tiles of one form, or None if memory ran out."""
        try:
            with torch.inference_mode():
                parts = [torch.from_numpy(source.read(tile.padded)).to(self.device) for tile in tiles]
                stack = torch.stack(parts) if len(parts) > 1 else parts[0][None]
                core = tiles[0].core_in_padded
                if isinstance(function, Batched):
                    return list(function.compute(stack, core).cpu().numpy())
                return [function(stack[0])[:, *core].cpu().numpy()]
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                return None
            raise


class _RunningAverage:
    """The weighted average of overlapping windows, in a slab that can move along a volume's first axis."""

    def __init__(self, channels: int, slab_shape: tuple[int, ...], weights: Array) -> None:
        self._weights = weights
        self._top = 0
        # One array, so that the sums and their weights move together.
        self._held = np.zeros((channels + 1, *slab_shape), np.float32)
        self._sums = self._held[:-1]
        self._total_weights = self._held[-1]

    def move_to(self, top: int) -> None:
        """Move the slab on to start at `top`. It is shifted plane by plane, so that no second slab is needed."""
        shift = top - self._top
        if not shift:
            return
        depth = self._held.shape[1]
        for index in range(depth):
            self._held[:, index] = self._held[:, index + shift] if index + shift < depth else 0
        self._top = top

    def add(self, window: Region, values: Array) -> None:
        place = self._in_slab(window)
        self._sums[:, *place] += self._weights * values
        self._total_weights[place] += self._weights

    def within(self, region: Region) -> Array:
        """The average so far in a region of the volume, which lies in the slab."""
        place = self._in_slab(region)
        return np.asarray(self._sums[:, *place] / self._total_weights[place])

    def _in_slab(self, region: Region) -> Region:
        across, *plane = region
        return (slice(across.start - self._top, across.stop - self._top), *plane)


def assembled(tiles: Tiles, shape: tuple[int, ...]) -> Array:
    """Paste tiles into one array. `shape` is that of the whole, with any channels."""
    whole: Array = np.empty(shape, np.float32)
    for region, values, _ in tiles:
        channels = (slice(None),) * (whole.ndim - len(region))
        whole[channels + region] = values
    return whole


def _in_bfloat16(function: Function) -> Function:
    """The same function, with its convolutions and matrix products in the CPU's bfloat16. It must return float32."""
    autocast = torch.autocast("cpu", torch.bfloat16)
    return Batched(autocast(function.compute)) if isinstance(function, Batched) else autocast(function)


def _as_source(inputs: Tensor | TileSource) -> TileSource:
    return inputs if isinstance(inputs, TileSource) else TileSource.of(inputs.numpy(force=True))


def _sort_nearest_last(tiles: list[Tile], point: Sequence[float]) -> None:
    tiles.sort(key=lambda tile: -tile.distance(point))


def _take_alike(waiting: list[Tile], count: int) -> list[Tile]:
    """Remove the last tile, and the next ones of its form, up to `count` in all."""
    form = waiting[-1].form
    taken = []
    for index in reversed(range(len(waiting))):
        if waiting[index].form == form:
            taken.append(waiting.pop(index))
            if len(taken) >= count:
                break
    return taken


def _smaller(tiles: list[Tile], shape: Sequence[int], footprint: Footprint, max_voxels: int) -> list[Tile]:
    """Cut each tile into tiles of at most `max_voxels`."""
    plans = [plan_tiles(shape, footprint, max_voxels, region=tile.core) for tile in tiles]
    if not all(plans):
        raise UserError("Memory ran out even with the smallest tiles: close other programs, or set another device.")
    return [tile for plan in plans for tile in plan]
