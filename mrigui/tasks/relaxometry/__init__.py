"""`relaxometry`: T1, T2 and proton density from weighted scans, by a network or by a fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.ensembles import members_of
from mrigui.engine.models import Blueprint, Card, Metadata, Model
from mrigui.engine.parameter_maps import ParameterMaps
from mrigui.engine.task import DataSource, Metric, Predictor, Scored, Task
from mrigui.scans.case import Case
from mrigui.scans.opening import Progress
from mrigui.scans.parameter_file import notes_on_file
from mrigui.scans.parameters import frame_parameters
from mrigui.scans.sample import write_sample_set
from mrigui.scans.volume import Volume
from mrigui.tasks.common import blueprint_from
from mrigui.tasks.relaxometry.scheme import choose_scheme
from mrigui.tasks.relaxometry.settings import Network, RelaxometryInference, RelaxometryTraining, StoredNetwork

if TYPE_CHECKING:
    from mrigui.tasks.relaxometry.data import Examples
    from mrigui.tasks.relaxometry.mapping import Mapper
    from mrigui.tasks.relaxometry.training import RelaxometryRecipe

_ERROR_TITLES = {
    "signal_error": "Error of the re-synthesised scans",
    "t1_error": "T1 error",
    "fit_t1_error": "The fit's T1 error",
    "edge_error": "T1 error at edges",
    "fit_edge_error": "The fit's at edges",
    "lesion_error": "T1 error in small lesions",
    "fit_lesion_error": "The fit's in lesions",
    "t2_error": "T2 error",
    "pd_error": "PD error",
}
_METRICS = {name: Metric(title, "%", higher_is_better=False) for name, title in _ERROR_TITLES.items()}
_FIT_CARD = Card(
    about="Fits each voxel by least squares: spin echoes, inversion recovery, several echoes, or several flip angles.",
    credit="None: it is not trained.",
    limits="One relaxation time a voxel, and ideal pulses: T2 from an echo train reads high. Noise is not smoothed.",
)


class Relaxometry(Task[RelaxometryTraining, RelaxometryInference, "Examples"]):
    """The task of making quantitative maps. Its one training-free method is the voxel-wise fit."""

    name = "relaxometry"
    title = "Relaxometry"
    summary = "Maps T1, T2 and proton density from T1-, T2- and PD-weighted spin echoes."
    data_help = "A folder of cases with T1-, T2- and PD-weighted spin echoes; or any scans, as anatomy for simulations."
    training_settings = RelaxometryTraining
    inference_settings = RelaxometryInference
    metrics = _METRICS
    baseline = "the voxel-wise fit"
    why_no_ensemble = ""
    methods = (Model("relaxometry-fit", Metadata(task="relaxometry", card=_FIT_CARD)),)

    def jobs(self, model: Model, case: Case, settings: RelaxometryInference) -> list[Case]:
        choose_scheme(frame_parameters(case, settings.corrections()), all_maps=model.path is not None)
        return [case]

    def _networks_of(self, model: Model) -> list[Mapper]:
        """Load the model's network, or those of an ensemble. The fit has none."""
        from mrigui.engine.weights import load_network

        return [load_network(member, self.network) for member in members_of(model) if member.path]

    def predictor(self, model: Model, settings: RelaxometryInference) -> Predictor:
        from mrigui.tasks.relaxometry.familiar_times import familiar_times
        from mrigui.tasks.relaxometry.predictor import RelaxometryPredictor

        blueprints = model.metadata.members or [model.metadata.blueprint]
        familiar = np.concatenate([familiar_times(blueprint) for blueprint in blueprints])
        return RelaxometryPredictor(self._networks_of(model), familiar, settings)

    def parameter_maps(self, job: Case, settings: RelaxometryInference, outputs: Mapping[str, Volume]) -> ParameterMaps:
        from mrigui.tasks.relaxometry.series import Maps, Series

        # Which model ran does not matter: where the scans suit the network, the fit chooses the same ones.
        scheme = choose_scheme(frame_parameters(job, settings.corrections())).scheme
        return Maps.from_outputs(Series.of(job, scheme, settings.align), outputs)

    def load_data(self, source: DataSource, settings: RelaxometryTraining, progress: Progress) -> Examples:
        from mrigui.tasks.relaxometry.data import load_examples

        data = load_examples(source, settings, progress)
        folders = [folder for folder in (source.folder, source.validation) if folder]
        corrections = [correction for folder in folders for correction in settings.corrections(folder)]
        unused = notes_on_file(corrections, [case.name for case in data.report.cases])
        return replace(data, report=replace(data.report, notes=(*data.report.notes, *unused)))

    def blueprint(self, data: Examples, settings: RelaxometryTraining, start: Model | None) -> Blueprint:
        from mrigui.tasks.relaxometry.familiar_times import with_times

        blueprint = blueprint_from(settings, Network, ["T1", "PD", "T2"], start)
        if not start and settings.architecture == "hierarchy-flow":
            blueprint = blueprint.model_copy(update={"network": blueprint.network | {"learns_styles": True}})
        triples = [example.triple for example in data.training if example.triple]
        return with_times(blueprint, triples, is_fine_tuned=start is not None)

    def network(self, blueprint: Blueprint) -> Mapper:
        from mrigui.networks.mappers import HierarchyFlow, LocalMapper
        from mrigui.tasks.relaxometry.mapping import CONDITIONS, GUIDES

        shape = StoredNetwork.model_validate(blueprint.network)
        if shape.architecture == "local":
            return LocalMapper(GUIDES, CONDITIONS, shape.widths, shape.blocks)
        return HierarchyFlow(GUIDES, CONDITIONS, shape.widths[-1], shape.learns_styles)

    def recipe(self, data: Examples, settings: RelaxometryTraining, blueprint: Blueprint) -> RelaxometryRecipe:
        from mrigui.tasks.relaxometry.training import RelaxometryRecipe

        return RelaxometryRecipe(data, settings, StoredNetwork.model_validate(blueprint.network))

    def score(
        self, model: Model, folder: Path, settings: RelaxometryInference, control: Control
    ) -> Iterator[Scored | str]:
        from mrigui.engine.tiled import Tiler
        from mrigui.tasks.relaxometry.scoring import by_fit, by_networks, score_folder

        tiler = Tiler.of(settings, control)
        networks = [network.to(tiler.device) for network in self._networks_of(model)]
        solve = by_networks(networks, tiler) if networks else by_fit
        case_names = []
        for scored in score_folder(solve, folder, settings, tiler):
            if isinstance(scored, Scored):
                case_names.append(scored.name)
            yield scored
        if case_names:
            yield from notes_on_file(settings.corrections(folder), case_names)

    def write_sample_data(self, folder: Path) -> Path:
        return write_sample_set(folder) / "images"
