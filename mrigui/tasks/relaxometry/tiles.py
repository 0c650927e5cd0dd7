"""Making maps tile by tile, by a network or by the fit. A tile of maps is (map, slice, row, column)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.tile_planning import TileSource
from mrigui.engine.tiled import Locate, Tiler, Tiles
from mrigui.networks.mappers import LocalMapper
from mrigui.physics.noise import middle_slices
from mrigui.scans.intensity import even_grid, filled_part, peak_of
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.voxels import Array, Region, widened, within
from mrigui.tasks.planar import planar_footprint
from mrigui.tasks.relaxometry.fitting import fit
from mrigui.tasks.relaxometry.mapping import LARGEST, NAMES, PD_WEIGHTED, Mapper, Triple, inputs_of, maps_of, noise_of
from mrigui.tasks.relaxometry.series import Series

_VOXELS_AT_ONCE = 20_000


class ThreeScans(NamedTuple):
    """The three images of a series that a network takes."""

    source: TileSource
    """(3, slice, row, column), divided by `peak`."""
    triple: Triple
    peak: float
    """That of the PD-weighted image."""

    @classmethod
    def of(cls, series: Series) -> "ThreeScans":
        triple = Triple.of(series.scheme.times)
        pd_weighted = series.images[triple.places[PD_WEIGHTED]]
        peak = peak_of(pd_weighted.read(even_grid(series.grid.shape)))
        return cls(source_of(series, triple.places, peak), triple, peak)


def source_of(series: Series, places: list[int], peak: float) -> TileSource:
    """Offer some of a series' images as (image, slice, row, column), over `peak` and with unknown voxels filled in."""
    order = AxisOrder.slices_first(series.grid)
    shape = order.view(series.grid.voxels).shape

    def read(region: Region) -> Array:
        around = widened(region, shape)
        images = []
        for place in places:
            voxels = order.view(series.images[place].read(order.stored_region(around)))
            images.append(filled_part(voxels, within(region, around)) / np.float32(peak))
        return np.stack(images)

    return TileSource(shape, read)


def noise_in(source: TileSource) -> Array:
    """Estimate the noise of each of a source's images, from its middle slices."""
    return noise_of(source.read(middle_slices(source.shape)))


def learnt_tiles(
    networks: Sequence[Mapper],
    scans: TileSource,
    triple: Triple,
    tiler: Tiler,
    locate: Locate = None,
    style: Tensor | None = None,
) -> Tiles:
    """Map three scans with a network, or with the geometric mean of several.

    The proton density is on the scale of `scans`.
    """
    noise = noise_in(scans)

    def compute(tile: Tensor) -> Tensor:
        arrays = inputs_of(tile.cpu().numpy(), triple, noise)
        inputs = {name: torch.from_numpy(array).to(tiler.device) for name, array in arrays.items()}
        # The tile's slices become the network's batch.
        start = inputs["start"].transpose(0, 1)
        guides = inputs["guides"].transpose(0, 1)
        conditions = inputs["conditions"].expand(len(start), -1)
        logs = torch.stack([network(start, guides, conditions, style) for network in networks])
        maps = maps_of(logs.mean(0))
        return maps.minimum(maps.new_tensor(LARGEST)[:, None, None]).transpose(0, 1)

    if isinstance(networks[0], LocalMapper):
        return tiler.run(compute, scans, planar_footprint(networks[0]), locate)
    whole_slice = (1, *scans.shape[1:])
    return tiler.blend(compute, scans, len(NAMES), whole_slice, 0, False, locate)


def fitted_tiles(series: Series, tissue: Array, tiler: Tiler) -> Tiles:
    """Map the voxels that `tissue` marks with the fit, starting at the slice that the user looks at."""
    order = AxisOrder.slices_first(series.grid)
    tissue = order.view(tissue)
    device = torch.device("cpu") if tiler.device.type == "mps" else tiler.device  # MPS has no float64
    regions = _bands_of_rows(tissue.shape)
    if tiler.control.focus is not None:
        slice_on_show = order.index(series.grid.to_index(tiler.control.focus))[0]
        regions.sort(key=lambda region: abs(region[0].start - slice_on_show))
    for done, region in enumerate(regions, 1):
        tiler.control.check()
        inside = tissue[region]
        maps = np.zeros((len(series.scheme.unknowns) + 1, *inside.shape), np.float32)
        if inside.any():
            samples = order.view(series.read(order.stored_region(region)))[inside]
            b1 = None if series.b1 is None else torch.from_numpy(order.view(series.b1)[region][inside]).to(device)
            fitted = fit(series.scheme, torch.from_numpy(samples / series.peak).to(device), b1)
            maps[:, inside] = torch.stack(list(fitted.values())).cpu().numpy()
        maps[-1] *= series.peak  # the proton density goes back to the scans' units
        yield region, maps, done / len(regions)


def _bands_of_rows(shape: tuple[int, ...]) -> list[Region]:
    """Cut each slice into bands that are small enough to be fitted at once."""
    slices, rows, columns = shape
    height = max(1, _VOXELS_AT_ONCE // columns)
    bands: list[Region] = []
    for index in range(slices):
        for top in range(0, rows, height):
            bands.append((slice(index, index + 1), slice(top, min(top + height, rows)), slice(0, columns)))
    return bands
