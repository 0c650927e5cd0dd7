"""What a network, a loss or a task of your own imports. docs/adding-a-task.md describes it.

A plain network or loss needs nothing from here. The names that need torch are imported at their first use, so that
a task which uses them only inside its methods lets the window open at once.
"""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from mrigui.engine.ensembles import averaged
from mrigui.engine.events import Doubt, Notice, OutputBegan, Result, TileDone
from mrigui.engine.models import Blueprint
from mrigui.engine.settings import InferenceSettings, TiledInference, TrainingSettings, setting
from mrigui.engine.task import CaseSummary, DataReport, Metric, Scored, Task
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.datasets import read_volumes
from mrigui.scans.volume import Volume

if TYPE_CHECKING:
    from mrigui.engine.recipe import Losses, Recipe, Validation
    from mrigui.engine.tile_planning import Footprint
    from mrigui.engine.tiled import Tiler
    from mrigui.engine.weights import load_network

__all__ = [
    "Blueprint",
    "Case",
    "CaseSummary",
    "DataReport",
    "Doubt",
    "Footprint",
    "InferenceSettings",
    "Losses",
    "Metric",
    "Notice",
    "OutputBegan",
    "Recipe",
    "Result",
    "Scored",
    "Task",
    "TileDone",
    "TiledInference",
    "Tiler",
    "TrainingSettings",
    "UserError",
    "Validation",
    "Volume",
    "averaged",
    "load",
    "load_network",
    "read_volumes",
    "setting",
]
_WITH_TORCH = {
    "Footprint": "mrigui.engine.tile_planning",
    "Losses": "mrigui.engine.recipe",
    "Recipe": "mrigui.engine.recipe",
    "Tiler": "mrigui.engine.tiled",
    "Validation": "mrigui.engine.recipe",
    "load_network": "mrigui.engine.weights",
}


def load(file: str | os.PathLike[str]) -> None:
    """Run a Python file of your own, as `--plugin` does. Its tasks are listed, and models can use its networks."""
    from mrigui.tasks import load_own_file

    load_own_file(Path(file))


def __getattr__(name: str) -> object:
    if name in _WITH_TORCH:
        return getattr(importlib.import_module(_WITH_TORCH[name]), name)
    raise AttributeError(f"module 'mrigui.sdk' has no attribute {name!r}")
