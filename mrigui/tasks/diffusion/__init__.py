"""`diffusion`: a diffusion model learnt from undersampled, noisy scans alone."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from mrigui.engine.models import Blueprint, Model
from mrigui.engine.task import DataSource, Metric, Predictor
from mrigui.scans.case import Case
from mrigui.scans.opening import Progress
from mrigui.tasks.diffusion.settings import DiffusionInference, DiffusionTraining, Network, StoredNetwork
from mrigui.tasks.kspace.task import METRICS, RawTask

if TYPE_CHECKING:
    from mrigui.networks.diffuser import Diffuser
    from mrigui.tasks.diffusion.measurements import Measurements
    from mrigui.tasks.diffusion.sampling import DiffusionMethod
    from mrigui.tasks.diffusion.self_teaching import SelfTaughtRecipe
    from mrigui.tasks.diffusion.training import DiffusionRecipe


class Diffusion(RawTask[DiffusionTraining, DiffusionInference, "Measurements"]):
    """The task of GSURE diffusion, after Kawar et al. (2023)."""

    name = "diffusion"
    title = "GSURE diffusion"
    summary = "Reconstructs undersampled k-space by sampling, and shows how uncertain each pixel is."
    data_help = "A folder of undersampled raw files. Fully sampled ones and magnitude scans are corrupted once."
    training_settings = DiffusionTraining
    inference_settings = DiffusionInference
    network_settings = Network
    why_no_ensemble = "each network's uncertainty holds for its own image, and not for a mean"
    metrics = (
        {"held_out": Metric("Gain on held-out lines", "dB")}
        | METRICS
        | {"uncertainty": Metric("Uncertainty's rank correlation with the error")}
        | {"coverage": Metric("Errors within the 90% interval", "%")}
    )

    def jobs(self, model: Model, case: Case, settings: DiffusionInference) -> list[Case]:
        if settings.generate:
            return [Case(case.name, case.volumes[:1])]
        return super().jobs(model, case, settings)

    def predictor(self, model: Model, settings: DiffusionInference) -> Predictor:
        from mrigui.tasks.diffusion.sampling import Generator

        if settings.generate:
            return Generator(self.method(model, settings).network, settings)
        return super().predictor(model, settings)

    def method(self, model: Model, settings: DiffusionInference) -> DiffusionMethod:
        from mrigui.engine.weights import load_network
        from mrigui.tasks.diffusion.sampling import DiffusionMethod

        network = load_network(model, self.network)
        shape = StoredNetwork.model_validate(model.metadata.blueprint.network)
        return DiffusionMethod(network, shape, settings)

    def load_data(self, source: DataSource, settings: DiffusionTraining, progress: Progress) -> Measurements:
        from mrigui.tasks.diffusion.measurements import load_measurements

        data = load_measurements(source, settings, progress)
        notes = data.report.notes + _notes_on_error_bar(source.start, settings)
        return replace(data, report=replace(data.report, notes=notes))

    def blueprint(self, data: Measurements, settings: DiffusionTraining, start: Model | None) -> Blueprint:
        """The plan, with this run's loss even when fine-tuning: a model is sampled as suits its last loss."""
        blueprint = super().blueprint(data, settings, start)
        network = {**blueprint.network, "loss": settings.loss}
        if settings.loss == "self-taught":
            network["error_bar"] = True
        return blueprint.model_copy(update={"network": network})

    def network(self, blueprint: Blueprint) -> Diffuser:
        from mrigui.networks.diffuser import Diffuser

        shape = StoredNetwork.model_validate(blueprint.network)
        return Diffuser(shape.cascades, shape.width, shape.error_bar)

    def recipe(
        self, data: Measurements, settings: DiffusionTraining, blueprint: Blueprint
    ) -> DiffusionRecipe | SelfTaughtRecipe:
        from mrigui.tasks.diffusion.self_teaching import SelfTaughtRecipe
        from mrigui.tasks.diffusion.training import DiffusionRecipe

        if settings.loss == "self-taught":
            return SelfTaughtRecipe(data, settings)
        return DiffusionRecipe(data, settings, StoredNetwork.model_validate(blueprint.network).error_bar)


def _notes_on_error_bar(start: Model | None, settings: DiffusionTraining) -> tuple[str, ...]:
    """A note if fine-tuning will cost this model its error bar."""
    if not start or settings.loss == "self-taught":
        return ()
    if not StoredNetwork.model_validate(start.metadata.blueprint.network).error_bar:
        return ()
    return (
        "Only loss=self-taught trains the error bar, so the uncertainty will be the samples' deviation, "
        "which is not the size of the error.",
    )
