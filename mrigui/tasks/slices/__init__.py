"""`slices`: thick slices from thin ones (`fuse`), and thin slices from thick ones (`interpolate`)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mrigui.engine import library
from mrigui.engine.control import Control
from mrigui.engine.ensembles import averaged, members_of
from mrigui.engine.models import Blueprint, Model
from mrigui.engine.task import DataSource, Metric, Predictor, Scored, Task
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.opening import Progress
from mrigui.scans.sample import write_sample_set
from mrigui.tasks.common import IMAGE_METRICS, LESION_METRIC, SPOTS_METRIC
from mrigui.tasks.slices.data import SlicesData, load_data
from mrigui.tasks.slices.jobs import jobs_of
from mrigui.tasks.slices.settings import FACTORS, Network, Plan, Profile, SlicesInference, SlicesTraining

if TYPE_CHECKING:
    from mrigui.networks.reslicers import Fuser, Interpolator
    from mrigui.tasks.slices.training import SlicesRecipe

_GAIN_METRICS = {f"gain_{factor}x": Metric(f"Gain at {factor}×", "dB") for factor in FACTORS}
_TWO_STACK_METRICS = {
    "gain_two_stacks": Metric("Gain with two stacks", "dB"),
    "lesion_contrast_two_stacks": Metric("Lesion contrast with two stacks"),
}


def _plan(model: Model) -> Plan:
    return Plan.model_validate(model.metadata.blueprint.network)


class Slices(Task[SlicesTraining, SlicesInference, SlicesData]):
    """The task of reslicing. Each model is trained for one of the two modes."""

    name = "slices"
    title = "Slices"
    summary = "Turns thick slices into thin ones, or pairs of thin slices into thick ones."
    data_help = "A folder of thin-slice scans. To fuse, also thin/ beside thick/, or .npy slices in hr/ and lr/."
    training_settings = SlicesTraining
    inference_settings = SlicesInference
    metrics = IMAGE_METRICS | _GAIN_METRICS | LESION_METRIC | SPOTS_METRIC | _TWO_STACK_METRICS
    baseline = "cubic interpolation, or the mean of the pair"
    why_no_ensemble = ""

    def jobs(self, model: Model, case: Case, settings: SlicesInference) -> list[Case]:
        return jobs_of(case, settings, _plan(model))

    def predictor(self, model: Model, settings: SlicesInference) -> Predictor:
        from mrigui.engine.weights import load_network
        from mrigui.tasks.slices.predictor import SlicesPredictor

        return averaged(model, lambda each: SlicesPredictor(load_network(each, self.network), _plan(each), settings))

    def load_data(self, source: DataSource, settings: SlicesTraining, progress: Progress) -> SlicesData:
        if source.start:
            mode = _plan(source.start).mode
            if mode != settings.mode:
                raise UserError(f"Setting mode must be {mode}, to go on from {source.start.name}.")
        return load_data(source, settings, progress)

    def blueprint(self, data: SlicesData, settings: SlicesTraining, start: Model | None) -> Blueprint:
        network: Network = _plan(start) if start else settings
        plan = network.model_dump(include=set(Network.model_fields))
        plan |= settings.model_dump(include=set(Profile.model_fields))
        if settings.forward_model:
            plan["learnt_profile"] = True
            plan["gain"] = 1 / _plan(self._forward_model(settings.forward_model)).gain
        else:
            plan["gain"] = data.gain
        return Blueprint(network=Plan.parse(plan).stored(), inputs={"contrasts": ["any magnitude"], "spacing": "any"})

    def _forward_model(self, name: str) -> Model:
        """Find the fuse model whose inverse is to be learnt."""
        model = library.find_model(name, [])
        if model.metadata.task != self.name or _plan(model).mode != "fuse":
            raise UserError(f"Setting forward_model cannot be {name}: that is no fuse model.")
        return model

    def network(self, blueprint: Blueprint) -> Fuser | Interpolator:
        from mrigui.networks.reslicers import Fuser, Interpolator

        plan = Plan.model_validate(blueprint.network)
        if plan.mode == "fuse":
            return Fuser(plan.widths, plan.blocks)
        return Interpolator(plan.slices, plan.widths, plan.blocks)

    def network_inputs(self, model: Model) -> Mapping[str, tuple[int, ...]]:
        plan = _plan(model)
        if plan.mode == "fuse":
            return {"pair": (2, 0, 0)}
        return {"stack": (plan.slices, 0, 0), "conditions": (2,)}

    def recipe(self, data: SlicesData, settings: SlicesTraining, blueprint: Blueprint) -> SlicesRecipe:
        from mrigui.engine.weights import load_network
        from mrigui.networks.reslicers import Fuser
        from mrigui.tasks.slices.training import SlicesRecipe

        forward = None
        if settings.forward_model:
            network = load_network(self._forward_model(settings.forward_model), self.network)
            assert isinstance(network, Fuser)  # `_forward_model` finds no other
            forward = network
        return SlicesRecipe(data, settings, Plan.model_validate(blueprint.network), forward)

    def score(self, model: Model, folder: Path, settings: SlicesInference, control: Control) -> Iterator[Scored | str]:
        from mrigui.engine.tiled import Tiler
        from mrigui.engine.weights import load_network
        from mrigui.tasks.slices.ensembles import joined
        from mrigui.tasks.slices.scoring import Tester, score_folder

        tiler = Tiler.of(settings, control)
        testers = []
        for member in members_of(model):
            network = load_network(member, self.network).to(tiler.device)
            testers.append(Tester(network, _plan(member), tiler))
        return score_folder(joined(testers), folder)

    def write_sample_data(self, folder: Path) -> Path:
        return write_sample_set(folder) / "images"
