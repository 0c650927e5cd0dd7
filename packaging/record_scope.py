"""Give a bundled `segment` model the record of its training data, and its recipe's card. The weights stay.

python packaging/record_scope.py NAME DATA_FOLDER
"""

import sys
from pathlib import Path

from mrigui.engine.models import SUFFIX, read_model
from mrigui.engine.task import DataSource
from mrigui.engine.training.config import Config
from mrigui.engine.weights import read_weights, save_model
from mrigui.files import RESOURCES
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.learning.data import load_data
from mrigui.tasks.segment.learning.planning import scope_after
from mrigui.tasks.segment.record.scope import Scope
from mrigui.tasks.segment.settings import SegmentTraining

MODELS = RESOURCES / "models"
_CARD_SETTINGS = {"about", "credit", "licence", "limits"}


def record(name: str, folder: Path) -> None:
    """Read and split the data as the model's recipe does, and write what a run on it would record."""
    path = MODELS / f"{name}{SUFFIX}"
    model = read_model(path)
    settings = SegmentTraining.parse(Config.read(MODELS / f"{name}.toml").settings)
    data = load_data(DataSource(folder, start=model, resumes=True), settings, lambda _: None)
    scope = scope_after(Scope(), data, Inputs.of(model), settings)
    before = model.metadata
    blueprint = before.blueprint.model_copy(update={"training": before.blueprint.training | scope.stored()})
    card = before.card.model_copy(update=settings.model_dump(include=_CARD_SETTINGS))
    save_model(path, read_weights(model), before.model_copy(update={"blueprint": blueprint, "card": card}))


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]))
