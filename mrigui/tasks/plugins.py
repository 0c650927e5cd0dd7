"""Finding the tasks in the user's own code."""

import inspect
from collections.abc import Collection
from types import ModuleType

from mrigui.engine.task import AnyTask, Task
from mrigui.errors import UserError

_ATTRIBUTES = ("title", "summary", "data_help", "training_settings", "inference_settings", "metrics", "baseline")


def tasks_in(module: ModuleType, taken_names: Collection[str]) -> list[AnyTask]:
    """One of each `Task` that a module defines and names. Raises `UserError` for one that is not complete."""
    classes = [each for _, each in inspect.getmembers(module, inspect.isclass) if issubclass(each, Task)]
    package = module.__name__.partition(".")[0]
    own_classes = [each for each in classes if each.__module__.partition(".")[0] == package and "name" in vars(each)]
    for task_class in own_classes:
        where = f"The task {task_class.__name__} in {module.__file__}"
        lacking = [name for name in _ATTRIBUTES if not hasattr(task_class, name)]
        lacking += sorted(task_class.__abstractmethods__)
        if lacking:
            raise UserError(f"{where} lacks {', '.join(lacking)}.")
        if task_class.name in taken_names:
            raise UserError(f"{where} is named {task_class.name!r}, as one of mrigui's is: choose another name.")
    return [task_class() for task_class in own_classes]
