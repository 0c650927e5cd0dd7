"""`denoise`: remove noise from magnitude scans."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mrigui.engine.control import Control
from mrigui.engine.ensembles import averaged
from mrigui.engine.models import OWN_NETWORK, Blueprint, Model
from mrigui.engine.task import DataSource, Predictor, Scored, Task
from mrigui.errors import UserError
from mrigui.physics.noise_spectrum import LAGS
from mrigui.scans.case import Case
from mrigui.scans.content import without_scanners_phases
from mrigui.scans.opening import Progress
from mrigui.scans.sample import write_sample_set
from mrigui.tasks.common import IMAGE_METRICS, LESION_METRIC, SPOTS_METRIC, blueprint_from
from mrigui.tasks.denoise.data import DenoiseData, load_data
from mrigui.tasks.denoise.settings import INTAKE, DenoiseInference, DenoiseShape, DenoiseTraining
from mrigui.tasks.own_networks import OwnNetwork

if TYPE_CHECKING:
    from mrigui.networks.denoiser import AnyDenoiser
    from mrigui.tasks.denoise.training import DenoiseRecipe


class Denoise(Task[DenoiseTraining, DenoiseInference, DenoiseData]):
    """The denoising task. Each scan of a case is a job of its own."""

    name = "denoise"
    title = "Denoise"
    summary = "Removes noise from a magnitude scan of any contrast."
    data_help = (
        "A folder of clean scans, to which noise is added; or noisy/, alone or beside clean/ or repeat/ with files of "
        "the same names."
    )
    training_settings = DenoiseTraining
    inference_settings = DenoiseInference
    metrics = IMAGE_METRICS | LESION_METRIC | SPOTS_METRIC
    baseline = "the noisy scan"
    why_no_ensemble = ""

    def jobs(self, model: Model, case: Case, settings: DenoiseInference) -> list[Case]:
        fitting = [volume for volume in without_scanners_phases(case.volumes) if not INTAKE.refusal(volume)]
        if not fitting:
            raise UserError(INTAKE.refusal(case.volumes[0]))
        return [Case(case.name, (volume,)) for volume in fitting]

    def predictor(self, model: Model, settings: DenoiseInference) -> Predictor:
        from mrigui.engine.weights import load_network
        from mrigui.tasks.denoise.predictor import DenoisePredictor

        return averaged(model, lambda member: DenoisePredictor(load_network(member, self.network), settings))

    def load_data(self, source: DataSource, settings: DenoiseTraining, progress: Progress) -> DenoiseData:
        return load_data(source, settings, progress)

    def blueprint(self, data: DenoiseData, settings: DenoiseTraining, start: Model | None) -> Blueprint:
        blueprint = blueprint_from(settings, DenoiseShape, ["any magnitude"], start)
        own = None if start else settings.own_network()
        return blueprint.model_copy(update={"network": blueprint.network | own.model_dump()}) if own else blueprint

    def network(self, blueprint: Blueprint) -> AnyDenoiser:
        from mrigui.networks.denoiser import Denoiser, OwnDenoiser, ScannerDenoiser

        shape = _shape_of(blueprint)
        if OWN_NETWORK in blueprint.network:
            described = {key: value for key, value in blueprint.network.items() if key in OwnNetwork.model_fields}
            own = OwnNetwork.model_validate(described).build(shape.stack + 1, shape.slab, dimensions=2)
            return OwnDenoiser(own, shape.stack, shape.slab)
        if shape.noise == "white":
            return Denoiser(shape.slices, shape.widths, shape.blocks)
        return ScannerDenoiser(shape.stack, shape.slab, 3 * LAGS, shape.widths, shape.blocks)

    def network_inputs(self, model: Model) -> Mapping[str, tuple[int, ...]]:
        if OWN_NETWORK in model.metadata.blueprint.network:
            return {}
        shape = _shape_of(model.metadata.blueprint)
        if shape.noise == "white":
            return {"stack": (shape.stack, 0, 0), "sigma": (1, 1, 1)}
        return {"stack": (shape.stack, 0, 0), "sigma": (1, 0, 0), "correlation": (3, LAGS)}

    def recipe(self, data: DenoiseData, settings: DenoiseTraining, blueprint: Blueprint) -> DenoiseRecipe:
        from mrigui.tasks.denoise.training import DenoiseRecipe

        return DenoiseRecipe(data, settings, _shape_of(blueprint))

    def score(self, model: Model, folder: Path, settings: DenoiseInference, control: Control) -> Iterator[Scored | str]:
        from mrigui.tasks.denoise.scoring import score_folder

        return score_folder(self.predictor(model, settings), folder, control)

    def write_sample_data(self, folder: Path) -> Path:
        return write_sample_set(folder) / "images"


def _shape_of(blueprint: Blueprint) -> DenoiseShape:
    """What a blueprint says of its network, apart from naming one of the user's own."""
    described = {key: value for key, value in blueprint.network.items() if key not in OwnNetwork.model_fields}
    return DenoiseShape.model_validate(described)
