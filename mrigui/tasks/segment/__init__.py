"""`segment`: label structures in 3D scans of one or several contrasts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mrigui.engine.control import Control
from mrigui.engine.models import Blueprint, Model
from mrigui.engine.task import DataSource, Metric, Predictor, Scored, Task
from mrigui.scans.case import Case
from mrigui.scans.opening import Progress
from mrigui.scans.sample import write_sample_set
from mrigui.scans.volume import Volume
from mrigui.tasks.segment.blueprint import Inputs, UNet, network_of
from mrigui.tasks.segment.boxes import finds_both_sides, takes_box
from mrigui.tasks.segment.channels import finest_first, jobs_in, suggested
from mrigui.tasks.segment.learning.data import SegmentData, load_data
from mrigui.tasks.segment.learning.ensembles import ensemble_blueprint
from mrigui.tasks.segment.learning.planning import Hardware, plan
from mrigui.tasks.segment.record.scope import Scope
from mrigui.tasks.segment.scoring import score_folder
from mrigui.tasks.segment.settings import WHOLE_BRAIN, SegmentInference, SegmentTraining

if TYPE_CHECKING:
    from torch import nn

    from mrigui.tasks.segment.learning.training import SegmentRecipe

_METRICS = {"dice": Metric("Dice"), "hd95": Metric("95% Hausdorff distance", "mm", higher_is_better=False)}
_ANY_SIDES = (0, 0, 0)


class Segment(Task[SegmentTraining, SegmentInference, SegmentData]):
    """The segmentation task. Its models are U-Nets that were trained here, or imported from nnU-Net or MONAI."""

    name = "segment"
    title = "Segment"
    summary = "Labels structures in a 3D scan."
    data_help = "images/ beside labels/, a folder for each case, BIDS, Decathlon, nnU-Net, BraTS, or a CSV of paths."
    training_settings = SegmentTraining
    inference_settings = SegmentInference
    metrics = _METRICS
    baseline = "the labels of the case before, stretched to fit"
    imports = "MONAI bundle or nnU-Net folder"
    why_no_ensemble = ""

    def jobs(self, model: Model, case: Case, settings: SegmentInference) -> list[Case]:
        inputs = Inputs.of(model)
        jobs = jobs_in(inputs.contrasts, case, settings.channels, inputs.takes_fewer)
        return list(map(finest_first, jobs)) if Scope.of(model).site == WHOLE_BRAIN else jobs

    def channels(self, model: Model, case: Case) -> dict[str, Volume | None]:
        return suggested(Inputs.of(model).contrasts, case)

    def needs_point(self, model: Model, job: Case, settings: SegmentInference) -> bool:
        scan = job.volumes[0]
        inputs = Inputs.of(model)
        return takes_box(scan, inputs, settings) and not finds_both_sides(scan, inputs, Scope.of(model), settings)

    def predictor(self, model: Model, settings: SegmentInference) -> Predictor:
        from mrigui.engine.weights import load_network
        from mrigui.tasks.segment.predictor import SegmentPredictor

        return SegmentPredictor(load_network(model, self.network), Inputs.of(model), Scope.of(model), settings)

    def load_data(self, source: DataSource, settings: SegmentTraining, progress: Progress) -> SegmentData:
        return load_data(source, settings, progress)

    def blueprint(self, data: SegmentData, settings: SegmentTraining, start: Model | None) -> Blueprint:
        from mrigui.engine.hardware import devices

        device = devices.choose_device(settings.device)
        hardware = Hardware.of(device.type, devices.total_memory(device))
        return plan(data, settings, start, hardware)

    def network(self, blueprint: Blueprint) -> nn.Module:
        from mrigui.tasks.segment.probabilities import build_network

        return build_network(blueprint)

    def network_inputs(self, model: Model) -> dict[str, tuple[int, ...]]:
        inputs = Inputs.of(model)
        if not isinstance(network_of(model.metadata.blueprint), UNet):
            return {}
        sides = inputs.window.size if inputs.window else _ANY_SIDES
        return {"images": (len(inputs.contrasts), *sides)}

    def recipe(self, data: SegmentData, settings: SegmentTraining, blueprint: Blueprint) -> SegmentRecipe:
        from mrigui.tasks.segment.learning.training import SegmentRecipe

        return SegmentRecipe(data, settings, blueprint)

    def score(self, model: Model, folder: Path, settings: SegmentInference, control: Control) -> Iterator[Scored | str]:
        whole = settings.model_copy(update={"region": "whole"})
        return score_folder(self.predictor(model, whole), Inputs.of(model), folder, control)

    def ensemble(self, members: Sequence[Model]) -> Blueprint:
        return ensemble_blueprint(members)

    def write_sample_data(self, folder: Path) -> Path:
        return write_sample_set(folder)

    def import_model(self, source: Path, destination: Path) -> None:
        from mrigui.tasks.segment.imported.importing import import_folder

        import_folder(source, destination, self.name)
