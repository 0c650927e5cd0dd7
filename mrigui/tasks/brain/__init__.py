"""`brain`: label the structures, fluid and white-matter lesions of a whole head, in any usual contrast."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mrigui.engine.control import Control
from mrigui.engine.models import Blueprint, Model
from mrigui.engine.task import DataSource, Metric, Predictor, Scored, Task
from mrigui.scans.case import Case
from mrigui.scans.opening import Progress
from mrigui.tasks.brain.settings import BrainInference, BrainNetwork, BrainTraining

if TYPE_CHECKING:
    from mrigui.networks.labeller import Labeller
    from mrigui.tasks.brain.learning.data import BrainData
    from mrigui.tasks.brain.learning.training import BrainRecipe

_METRICS = {"dice": Metric("Dice")}


class Brain(Task[BrainTraining, BrainInference, "BrainData"]):
    """The whole-brain task. Its models learn from label maps, and need no scans."""

    name = "brain"
    title = "Brain volumes"
    summary = "Labels and measures the brain's structures and white-matter lesions in a T1, T2 or FLAIR scan."
    data_help = (
        "Whole-head label maps in FreeSurfer's numbers, alone or in labelmaps/. Beside that may be lesion_shapes/ "
        "with masks in MNI space, and real scans in images/ with their label maps in labels/."
    )
    training_settings = BrainTraining
    inference_settings = BrainInference
    metrics = _METRICS
    baseline = "the atlas alone, once the scan is placed in it"
    why_no_ensemble = "each fold has an atlas of its own, and labels have no mean"

    def jobs(self, model: Model, case: Case, settings: BrainInference) -> list[Case]:
        from mrigui.tasks.brain.choosing import jobs_in

        return jobs_in(case)

    def predictor(self, model: Model, settings: BrainInference) -> Predictor:
        from mrigui.engine.weights import load_network
        from mrigui.tasks.brain.atlas import Atlas
        from mrigui.tasks.brain.predictor import BrainPredictor

        return BrainPredictor(load_network(model, self.network), Atlas.of(model.metadata.blueprint), settings)

    def load_data(self, source: DataSource, settings: BrainTraining, progress: Progress) -> BrainData:
        from mrigui.tasks.brain.learning.data import load_data

        return load_data(source, settings, progress)

    def blueprint(self, data: BrainData, settings: BrainTraining, start: Model | None) -> Blueprint:
        if start:
            return start.metadata.blueprint
        inputs = {"contrasts": ["T1, T2 or FLAIR"], "spacing": "any"}
        return Blueprint(network={"width": settings.width}, inputs=inputs, arrays={"atlas": data.atlas.packed()})

    def network(self, blueprint: Blueprint) -> Labeller:
        from mrigui.networks.labeller import Labeller
        from mrigui.tasks.brain.atlas import GUIDE_COUNT
        from mrigui.tasks.brain.classes import SIDE_OUTPUT

        return Labeller(GUIDE_COUNT, SIDE_OUTPUT + 1, BrainNetwork.model_validate(blueprint.network).width)

    def recipe(self, data: BrainData, settings: BrainTraining, blueprint: Blueprint) -> BrainRecipe:
        from mrigui.tasks.brain.learning.training import BrainRecipe

        return BrainRecipe(data, settings, blueprint)

    def score(self, model: Model, folder: Path, settings: BrainInference, control: Control) -> Iterator[Scored | str]:
        from mrigui.tasks.brain.atlas import Atlas
        from mrigui.tasks.brain.scoring import score_folder

        return score_folder(self.predictor(model, settings), Atlas.of(model.metadata.blueprint), folder, control)

    def write_sample_data(self, folder: Path) -> Path:
        from mrigui.tasks.brain.sample import write_label_maps

        return write_label_maps(folder)
