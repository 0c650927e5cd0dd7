"""Making a job's maps, finding what they leave unexplained, and saying what was assumed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tiled import Tiler, Tiles
from mrigui.errors import UserError
from mrigui.networks.mappers import LocalMapper
from mrigui.physics.noise import middle_slices
from mrigui.scans.case import Case
from mrigui.scans.opening import open_case
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.parameters import frame_parameters
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.relaxometry.familiar_times import are_familiar
from mrigui.tasks.relaxometry.mapping import NAMES, Mapper, Triple, voxelwise
from mrigui.tasks.relaxometry.misfit import remarks_on_fit, residual_of
from mrigui.tasks.relaxometry.remarks import assumptions, remarks_on_inputs
from mrigui.tasks.relaxometry.scheme import Choice, Scheme, choose_scheme
from mrigui.tasks.relaxometry.series import Maps, Series, output_name
from mrigui.tasks.relaxometry.settings import RelaxometryInference
from mrigui.tasks.relaxometry.tiles import ThreeScans, fitted_tiles, learnt_tiles, noise_in, source_of
from mrigui.tasks.relaxometry.unused import remarks_on_unused

_UNTRAINED_STYLE = "An earlier version trained this model without styles, so its maps can be far from the style's."


class RelaxometryPredictor:
    """Maps a job's scans with a network or an ensemble's, or with the fit if it is given none.

    `familiar` has the ranges of the times that the network was trained for.
    """

    def __init__(self, networks: Sequence[Mapper], familiar: Array, settings: RelaxometryInference) -> None:
        self._networks = networks
        self._familiar = familiar
        self._settings = settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        yield Status("Aligning the scans…" if self._settings.align else "Gathering the scans…")
        tiler = Tiler.of(self._settings, control)
        scheme, notes = self._choose_scheme(case)
        series = Series.of(case, scheme, self._settings.align)
        for note in notes:
            yield Notice(note)
        yield from remarks_on_unused(self._settings.corrections(), case.name, scheme)
        yield from remarks_on_inputs(series)

        first_images_noise = float(noise_in(source_of(series, [0], peak=1))[0])
        tissue = series.tissue(self._settings.threshold / 100, first_images_noise)
        values = {name: np.full(series.grid.shape, np.nan, np.float32, "F") for name in (*scheme.unknowns, "PD")}
        outputs = _outputs_of(values, series.grid)
        first_output = next(iter(outputs))
        yield OutputBegan(first_output, outputs[first_output], devices.describe(tiler.device))

        if self._networks:
            yield from _limits_of_network(scheme, self._familiar)
            tiles = self._learnt_tiles(series, tiler)
            if self._settings.style:
                yield Doubt("The maps have taken on the mean and spread of the case in style, and are no measurement.")
                if not getattr(self._networks[0], "learns_styles", False):
                    yield Doubt(_UNTRAINED_STYLE)
        else:
            tiles = fitted_tiles(series, tissue, tiler)
        order = AxisOrder.slices_first(series.grid)
        for region, maps, done in tiles:
            for whole, tile in zip(values.values(), maps, strict=True):
                order.view(whole)[region] = np.where(order.view(tissue)[region], tile, 0)
            yield TileDone(first_output, order.stored_region(region), 0, done)

        finished = Maps(series, values)
        residual = residual_of(finished, tissue)
        yield from remarks_on_fit(finished, tissue)
        outputs["residual"] = replace(outputs[first_output], voxels=residual, name="residual", unit="")
        yield _result(outputs, finished)

    def _choose_scheme(self, case: Case) -> Choice:
        images = frame_parameters(case, self._settings.corrections())
        return choose_scheme(images, all_maps=bool(self._networks))

    def _learnt_tiles(self, series: Series, tiler: Tiler) -> Tiles:
        """Run the network, and bring its proton density back to the scans' units."""
        scans = ThreeScans.of(series)
        style = None
        if self._settings.style:
            if isinstance(self._networks[0], LocalMapper):
                raise UserError("Setting style is for a Hierarchy Flow model, and this one is local.")
            style = self._style_of(Path(self._settings.style)).to(tiler.device)
        order = AxisOrder.slices_first(series.grid)

        def locate(world: Array) -> Array:
            return order.index(series.grid.to_index(world))

        scales = np.array([1, 1, scans.peak], np.float32)[:, None, None, None]
        networks = [network.to(tiler.device) for network in self._networks]
        tiles = learnt_tiles(networks, scans.source, scans.triple, tiler, locate, style)
        return ((region, maps * scales, done) for region, maps, done in tiles)

    def _style_of(self, path: Path) -> Tensor:
        """Solve the middle slice of a reference case voxel by voxel, as (1, 3, row, column) of logs."""
        case = open_case(path)
        scans = ThreeScans.of(Series.of(case, self._choose_scheme(case).scheme, self._settings.align))
        slices = scans.source.read(middle_slices(scans.source.shape))
        middle = slices[:, slices.shape[1] // 2]
        return torch.from_numpy(voxelwise(middle, scans.triple))[None]


def _outputs_of(values: Mapping[str, Array], grid: Volume) -> dict[str, Volume]:
    """Wrap those of the arrays that are outputs, without copying them."""
    outputs = {}
    for name in NAMES:
        if name in values:
            volume = grid.derive(values[name], output_name(name), Kind.MAP)
            outputs[volume.name] = replace(volume, acquisition={}, unit="a.u." if name == "PD" else "s")
    return outputs


def _result(outputs: Mapping[str, Volume], maps: Maps) -> Result:
    """Record on the finished outputs how they were made."""
    scheme = maps.series.scheme
    assumed = assumptions(maps.series)
    found = {
        "signal_model": str(scheme.family),
        "scans": {image.name: {"gain": 1.0, **image.values} for image in scheme.images},
        "assumed": assumed,
    }
    return Result({name: volume.noting(*assumed) for name, volume in outputs.items()}, found, maps=maps)


def _limits_of_network(scheme: Scheme, familiar: Array) -> Iterator[Notice]:
    """Say which images the network takes, if not all, and doubt those with times that it was not trained for."""
    triple = Triple.of(scheme.times)
    names = [scheme.images[place].name for place in triple.places]
    if len(scheme.images) > len(names):
        yield Notice(f"Unlike the fit, the network takes three scans: {', '.join(names)}.")
    for name, is_familiar in zip(names, are_familiar(triple, familiar), strict=True):
        if not is_familiar:
            yield Doubt(
                f"{name} has a TR or TE that the model was not trained for, so the maps may be wrong. "
                "Compare them with those of relaxometry-fit."
            )
