"""The tasks, one package each, and the models that belong to them."""

from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from mrigui.engine import library, own_code
from mrigui.engine.ensembles import members_of
from mrigui.engine.models import SUFFIX, Model, loaded, read_model
from mrigui.engine.simulator import AnySimulator
from mrigui.engine.task import AnyTask
from mrigui.errors import UserError, cause_of
from mrigui.files import scratch_folder
from mrigui.tasks.brain import Brain
from mrigui.tasks.change import Change
from mrigui.tasks.denoise import Denoise
from mrigui.tasks.diffusion import Diffusion
from mrigui.tasks.pixel_rl import PixelRL
from mrigui.tasks.plugins import tasks_in
from mrigui.tasks.reconstruct import Reconstruct
from mrigui.tasks.relaxometry import Relaxometry
from mrigui.tasks.segment import Segment
from mrigui.tasks.slices import Slices

TASKS: dict[str, AnyTask] = {
    task.name: task
    for task in (Denoise(), Brain(), Segment(), Reconstruct(), PixelRL(), Diffusion(), Slices(), Relaxometry())
}
"""The tasks that can be trained."""
_UNTRAINED: dict[str, AnyTask] = {Change.name: Change()}
ALL_TASKS: Mapping[str, AnyTask] = ChainMap(_UNTRAINED, TASKS)
"""Those, and then the tasks that have only methods."""


def find_task(name: str) -> AnyTask:
    """Find a task that can be trained by its name, or raise `UserError`."""
    if name in _UNTRAINED:
        raise UserError(f"{name} is a method that needs no training: run it with `mrigui infer {name}`.")
    if name not in TASKS:
        raise UserError(f"There is no task {name!r}: the tasks are {', '.join(TASKS)}.")
    return TASKS[name]


def task_of(model: Model) -> AnyTask:
    """The task that a model or a method belongs to."""
    if model.metadata.task not in ALL_TASKS:
        raise UserError(
            f"{model.path} is for the task {model.metadata.task!r}, which this version of mrigui lacks. "
            "If the task is in a Python file that you trust, load that with --plugin FILE."
        )
    return ALL_TASKS[model.metadata.task]


def compares_visits(model: Model) -> bool:
    """Whether a model is meant to be given scans of several visits."""
    return model.metadata.task == Change.name


def simulators() -> list[AnySimulator]:
    """The tasks' simulators. Several tasks may share one."""
    return list(dict.fromkeys(task.simulator for task in TASKS.values() if task.simulator))


def _methods() -> list[Model]:
    return [method for task in ALL_TASKS.values() for method in task.methods]


def method_names() -> list[str]:
    """The names of every task's training-free methods."""
    return [method.name for method in _methods()]


library.reserve_names(method_names)


def find_model(name: str) -> Model:
    """Find a method or a model by its name, or a model by its file or its run's folder."""
    return library.find_model(name, _methods())


def list_models() -> tuple[list[Model], list[str]]:
    """Every model and training-free method, and a sentence on each model file that is unreadable."""
    models, problems = library.stored_models()
    return [*models, *_methods()], [*problems, *_plugin_problems]


def import_model(task: AnyTask, source: Path, name: str | None = None) -> str:
    """Add another program's model to the library, and return its name there."""
    with scratch_folder() as scratch:
        converted = Path(scratch, f"model{SUFFIX}")
        task.import_model(source, converted)
        return library.add_to_library(converted, name or source.resolve().name)


def install_model(path: Path) -> str:
    """Copy a model file into the library once its weights have been seen to load, and return its name there."""
    from mrigui.engine.weights import load_network

    model = loaded(read_model(path))
    for member in members_of(model):
        load_network(member, task_of(model).network)
    return library.add_to_library(model, path.stem, update=False)


def load_own_file(path: Path) -> None:
    """Run a Python file of the user's own, and list the tasks that it defines."""
    _add_tasks_of(own_code.load_file(path))


def _add_tasks_of(module: ModuleType) -> None:
    TASKS.update({task.name: task for task in tasks_in(module, _BUILT_IN)})


def _load_installed_plugins() -> list[str]:
    """Load the plug-ins of installed packages. Return a sentence on each that fails, which must not stop the app."""
    problems = []
    for entry_point in own_code.installed_plugins():
        try:
            _add_tasks_of(own_code.load_plugin(entry_point))
        except Exception as error:
            problems.append(f"The installed plug-in {entry_point.name} failed to load: {cause_of(error)}.")
    return problems


_BUILT_IN = frozenset(ALL_TASKS)
_plugin_problems = _load_installed_plugins()
