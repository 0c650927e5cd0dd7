"""Making maps, by the fit or by a network, and finding what they leave unexplained."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.engine.events import Notice, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tile_planning import TileSource
from mrigui.engine.tiled import Locate, Tiler, Tiles
from mrigui.errors import UserError
from mrigui.networks.mappers import LocalMapper
from mrigui.physics.noise import middle_slices
from mrigui.scans.case import Case
from mrigui.scans.intensity import even_grid, filled_part, peak_of
from mrigui.scans.opening import open_case
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.parameters import frame_parameters
from mrigui.scans.volume import Kind
from mrigui.scans.voxels import Array, Region, widened, within
from mrigui.tasks.planar import planar_footprint
from mrigui.tasks.relaxometry.fitting import fit
from mrigui.tasks.relaxometry.mapping import LARGEST, NAMES, Mapper, Triple, inputs_of, maps_of, noise_of, voxelwise
from mrigui.tasks.relaxometry.scheme import Family, choose_scheme
from mrigui.tasks.relaxometry.series import Maps, Series
from mrigui.tasks.relaxometry.settings import RelaxometryInference
from mrigui.tasks.relaxometry.simulation import ECHOES, RECOVERIES

_VOXELS_AT_ONCE = 20_000


def mapped_tiles(
    network: Mapper, scans: TileSource, triple: Triple, tiler: Tiler, locate: Locate = None, style: Tensor | None = None
) -> Tiles:
    """`scans` is (3, slice, row, column), and so is each tile of maps."""
    noise = noise_of(scans.read(middle_slices(scans.shape)))

    def compute(tile: Tensor) -> Tensor:
        inputs = {
            name: torch.from_numpy(each).to(tiler.device)
            for name, each in inputs_of(tile.cpu().numpy(), triple, noise).items()
        }
        start, guides = (inputs[name].transpose(0, 1) for name in ("start", "guides"))
        maps = maps_of(network(start, guides, inputs["conditions"].expand(len(start), -1), style))
        return maps.minimum(maps.new_tensor(LARGEST)[:, None, None]).transpose(0, 1)

    if isinstance(network, LocalMapper):
        return tiler.run(compute, scans, planar_footprint(network), locate)
    return tiler.blend(compute, scans, len(NAMES), (1, *scans.shape[1:]), 0, False, locate)


def three_scans(series: Series, order: AxisOrder) -> tuple[TileSource, Triple, float]:
    """Slices first and scaled, with the scale."""
    triple = Triple.of(series.scheme.times)
    peak = peak_of(series.images[triple.places[1]].read(even_grid(series.grid.shape)))
    return _source_of(series, triple.places, order, peak), triple, peak


def _source_of(series: Series, places: list[int], order: AxisOrder, peak: float) -> TileSource:
    shape = order.view(series.grid.voxels).shape

    def read(region: Region) -> Array:
        around = widened(region, shape)
        parts = (order.view(series.images[place].read(order.stored_region(around))) for place in places)
        return np.stack([filled_part(part, within(region, around)) / np.float32(peak) for part in parts])

    return TileSource(shape, read)


class RelaxometryPredictor:
    def __init__(self, network: Mapper | None, settings: RelaxometryInference) -> None:
        """With no network, it fits."""
        self._network, self._settings = network, settings

    def _series(self, case: Case) -> tuple[Series, list[str]]:
        scheme, notes = choose_scheme(frame_parameters(case, self._settings.corrections()), self._network is not None)
        return Series.of(case, scheme, self._settings.align), notes

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        yield Status("Aligning the scans…" if self._settings.align else "Gathering the scans…")
        tiler, (series, notes) = Tiler.of(self._settings, control), self._series(case)
        yield from map(Notice, notes)
        scheme, grid, order = series.scheme, series.grid, AxisOrder.slices_first(series.grid)
        first, names = _source_of(series, [0], order, 1), (*scheme.unknowns, "PD")
        [noise] = noise_of(first.read(middle_slices(first.shape))).tolist()
        tissue = series.tissue(self._settings.threshold / 100, noise)
        values = {name: np.full(grid.shape, np.nan, np.float32, "F") for name in names}
        outputs = {
            f"{name}map": replace(
                grid.derive(values[name], f"{name}map", Kind.MAP), acquisition={}, unit="a.u." if name == "PD" else "s"
            )
            for name in NAMES
            if name in names
        }
        main = next(iter(outputs))
        yield OutputBegan(main, outputs[main], devices.describe(tiler.device))
        if self._network:
            yield from map(Notice, _beyond_training(series))
        tiles = (
            self._learnt(self._network, series, order, tiler)
            if self._network
            else _fitted(series, order, tissue, tiler)
        )
        for region, maps, done in tiles:
            for name, tile in zip(names, maps, strict=True):
                order.view(values[name])[region] = np.where(order.view(tissue)[region], tile, 0)
            yield TileDone(main, order.stored_region(region), 0, done)
        outputs["residual"] = replace(outputs[main], voxels=_residual(series, values, tissue), name="residual", unit="")
        scans = {row.name: {"gain": 1.0, **row.values} for row in scheme.images}
        found = {"signal_model": str(scheme.family), "scans": scans, "assumed": _assumed(series)}
        outputs = {name: volume.noting(*found["assumed"]) for name, volume in outputs.items()}
        yield Result(outputs, found, maps=Maps(series, values))

    def _learnt(self, network: Mapper, series: Series, order: AxisOrder, tiler: Tiler) -> Tiles:
        (scans, triple, peak), style = three_scans(series, order), None
        if self._settings.style:
            if isinstance(network, LocalMapper):
                raise UserError("Setting style is for a Hierarchy Flow model, and this one is local.")
            other = self._series(open_case(Path(self._settings.style)))[0]
            reference, its_triple, _ = three_scans(other, AxisOrder.slices_first(other.grid))
            middle = reference.read(middle_slices(reference.shape))
            style = torch.from_numpy(voxelwise(middle[:, middle.shape[1] // 2], its_triple))[None].to(tiler.device)
        tiles = mapped_tiles(
            network.to(tiler.device),
            scans,
            triple,
            tiler,
            lambda world: order.index(series.grid.to_index(world)),
            style,
        )
        return (
            (region, maps * np.array([1, 1, peak], np.float32)[:, None, None, None], done)
            for region, maps, done in tiles
        )


def _fitted(series: Series, order: AxisOrder, tissue: Array, tiler: Tiler) -> Tiles:
    tissue, peak = order.view(tissue), series.peak
    device = torch.device("cpu") if tiler.device.type == "mps" else tiler.device  # MPS has no float64
    step = max(1, _VOXELS_AT_ONCE // tissue.shape[2])
    regions = [
        (slice(index, index + 1), slice(row, min(row + step, tissue.shape[1])), slice(0, tissue.shape[2]))
        for index in range(len(tissue))
        for row in range(0, tissue.shape[1], step)
    ]
    if tiler.control.focus is not None:
        wanted = order.index(series.grid.to_index(tiler.control.focus))[0]
        regions.sort(key=lambda region: abs(region[0].start - wanted))
    for done, region in enumerate(regions, 1):
        tiler.control.check()
        inside = tissue[region]
        b1 = None if series.b1 is None else torch.from_numpy(order.view(series.b1)[region][inside]).to(device)
        maps = np.zeros((len(series.scheme.unknowns) + 1, *inside.shape), np.float32)
        if inside.any():
            samples = order.view(series.read(order.stored_region(region)))[inside]
            found = fit(series.scheme, torch.from_numpy(samples / peak).to(device), b1)
            maps[:, inside] = torch.stack(list(found.values())).cpu().numpy()
        maps[-1] *= peak
        yield region, maps, done / len(regions)


def _residual(series: Series, values: dict[str, Array], tissue: Array) -> Array:
    """The root mean square over the scans, in their units."""
    values = values | ({} if series.b1 is None else {"B1": series.b1})
    times = {name: each.astype(np.float32) for name, each in series.scheme.times.items()}
    residual = np.zeros(tissue.shape, np.float32, "F")
    for index in range(tissue.shape[2]):
        inside = tissue[region := (slice(None), slice(None), slice(index, index + 1))]
        maps = {name: each[region][inside][:, None] for name, each in values.items()}
        errors = maps["PD"] * series.scheme.signal(maps, times) - series.read(region)[inside]
        residual[region][inside] = np.sqrt(np.nanmean(errors**2, 1))
    return residual


def _assumed(series: Series) -> list[str]:
    scheme, sentences = series.scheme, []
    if len({row.volume for row in scheme.images}) > 1:
        given = any("gain" in row.values for row in scheme.images)
        sentences.append(
            "The scans are taken to have the receiver gains that were given."
            if given
            else "The scans are taken to share one receiver gain."
        )
    if scheme.family is Family.FLIP:
        sentences.append(
            "The flip angles are taken as nominal: there is no B1 map."
            if series.b1 is None
            else "The flip angles follow the B1 map."
        )
    unmapped = [name for name in ("T1", "T2") if name not in scheme.unknowns]
    return [
        *sentences,
        f"PD is in the scans' units{''.join(f', and keeps their {name} weighting' for name in unmapped)}.",
    ]


def _beyond_training(series: Series) -> Iterator[str]:
    triple, rows = Triple.of(series.scheme.times), series.scheme.images
    if len(rows) > len(triple.places):
        yield f"Unlike the fit, the network takes three scans: {', '.join(rows[at].name for at in triple.places)}."
    for place, recovery, echo, recoveries, echoes in zip(
        triple.places, triple.recovery, triple.echo, RECOVERIES, ECHOES, strict=True
    ):
        if not (recoveries[0] <= recovery <= recoveries[1] and echoes[0] <= echo <= echoes[1]):
            yield f"{rows[place].name} has a TR or TE that the model was not trained for: compare with the fit."
