"""Turn a finished run into a bundled model, with the card of its recipe and scores measured on a test folder.

python packaging/bundle_model.py NAME RUN TEST_FOLDER "what the test folder holds"

RUN is a run's folder, for its best model, or a model's file.
"""

import sys
from pathlib import Path

from mrigui.engine.control import Control
from mrigui.engine.evaluation import evaluate
from mrigui.engine.models import SUFFIX, Card, read_model
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import Run
from mrigui.engine.weights import read_weights, save_model
from mrigui.files import RESOURCES
from mrigui.tasks import task_of

MODELS = RESOURCES / "models"
_CARD_SETTINGS = ("about", "credit", "licence", "limits")


def bundle(name: str, run: Path, test_folder: Path, scored_on: str) -> None:
    """Score a model, and save it beside its recipe, `resources/models/NAME.toml`."""
    model = read_model(Run(run).best if run.is_dir() else run)
    recipe = Config.read(MODELS / f"{name}.toml").settings
    task = task_of(model)
    evaluation = evaluate(task, model, test_folder, task.inference_settings(), None, Control())
    scores = {metric: round(value, 4) for metric, value in evaluation.mean.metrics.items()}
    texts = {key: recipe[key] for key in _CARD_SETTINGS}
    card = Card(**texts, scores=scores, scored_on=scored_on)
    metadata = model.metadata.model_copy(update={"card": card, "run_id": ""})
    save_model(MODELS / f"{name}{SUFFIX}", read_weights(model), metadata)
    print(card.scores)


if __name__ == "__main__":
    bundle(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
