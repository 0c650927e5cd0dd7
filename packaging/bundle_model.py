"""Turn a finished run into a bundled model, with the card of its recipe and scores measured on a test folder.

python packaging/bundle_model.py NAME RUN TEST_FOLDER "what the test folder holds"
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


def bundle(name: str, run: Path, test_folder: Path, scored_on: str) -> None:
    model, recipe = read_model(Run(run).best), Config.read(RESOURCES / "models" / f"{name}.toml").settings
    task = task_of(model)
    scores = evaluate(task, model, test_folder, task.inference_settings(), None, Control()).mean.metrics
    card = Card(
        **{key: recipe[key] for key in ("about", "credit", "licence", "limits")},
        scores={metric: round(value, 4) for metric, value in scores.items()},
        scored_on=scored_on,
    )
    metadata = model.metadata.model_copy(update={"card": card, "run_id": ""})
    save_model(RESOURCES / "models" / f"{name}{SUFFIX}", read_weights(model), metadata)
    print(card.scores)


if __name__ == "__main__":
    bundle(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
