"""A run's folder: its files, its lock, and the list of runs that this user has made."""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import filelock

from mrigui.engine import own_code
from mrigui.engine.library import find_model
from mrigui.engine.models import Model, loaded, read_model
from mrigui.engine.settings import CHANGEABLE_ON_RESUME, TrainingSettings, as_text, changed
from mrigui.engine.task import AnyTask, DataSource, TaskLookup
from mrigui.engine.training.config import Config
from mrigui.engine.training.path_settings import code_files, same_or_moved, with_absolute_paths
from mrigui.errors import UserError
from mrigui.files import PARTIAL, home, write_bytes, write_errors


class Run:
    """The folder of one training run, and the paths of its files. It need not exist yet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.config = self.folder / "config.toml"
        self.best = self.folder / "best.safetensors"
        self.last = self.folder / "last.safetensors"
        self.history = self.folder / "history.csv"
        self.checkpoints = self.folder / "checkpoints"
        self.samples = self.folder / "samples"
        self.tensorboard = self.folder / "tensorboard"

    @property
    def products(self) -> tuple[Path, ...]:
        """The files and folders that training writes, apart from the config."""
        return self.checkpoints, self.best, self.last, self.history, self.samples, self.tensorboard

    def stored_config(self) -> Config | None:
        """Read the run's config, or return None for a folder that no run has used.

        Other people's files are never taken for a run's: if training would overwrite one, this raises `UserError`.
        """
        config = Config.read(self.config) if self.config.is_file() else None
        if config and config.run_id:
            return config
        if self.folder.is_file():
            raise UserError(f"{self.folder} is a file: a run needs a folder.")
        for path in (self.config, *self.products):
            if path.exists():
                raise UserError(f"{self.folder} is not a run, and training would overwrite its {path.name}.")
        return None

    def checkpoint_files(self) -> list[Path]:
        """The checkpoints, the newest first."""
        # Unlike `glob`, `iterdir` does not take a locked folder for an empty one.
        files = self.checkpoints.iterdir() if self.checkpoints.is_dir() else ()
        return sorted((file for file in files if file.match("step-*.pt")), reverse=True)

    def trained_model(self) -> Path | None:
        """The file of the best model, or else of the last one, if that has been trained."""
        return next((path for path in (self.best, self.last) if path.exists() and not is_untrained(path)), None)

    def refuse_to_lose_models(self) -> None:
        """Raise `UserError` if starting over here would delete a model that has been trained."""
        if path := self.trained_model():
            raise UserError(
                f"{self.folder} holds a trained model but no checkpoint to resume from: to train it further, start a "
                f"run in another folder with start_from set to {path}, or to delete it, run mrigui train --overwrite."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from training this run, and remove the half-written files of one that was killed."""
        lock = filelock.FileLock(self.folder / ".lock", timeout=0)
        with write_errors(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout as error:
                raise UserError(f"{self.folder} is being trained by another process.") from error
        try:
            for leftover in self.folder.rglob(f".*{PARTIAL}"):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def clear(self) -> None:
        """Remove what an earlier run wrote."""
        with write_errors(self.folder):
            for path in self.products:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink(missing_ok=True)


def is_untrained(model_file: Path) -> bool:
    """Whether a run wrote this model before its first step. A file that cannot be read may hold anything."""
    try:
        return read_model(model_file).metadata.step == 0
    except UserError:
        return False


@dataclass(frozen=True)
class RunRequest:
    """Everything that training needs, checked."""

    run: Run
    task: AnyTask
    source: DataSource
    settings: TrainingSettings
    run_id: str
    overwrite: bool = False
    typed: Mapping[str, object] = field(default_factory=dict)
    """The settings that the user chose for this request, as they would be stored."""
    settings_before: TrainingSettings | None = None
    """Those that the run had so far, if it is resumed."""
    lists_model: bool = True
    """Whether the best model goes into the model list at the end."""
    loaded_code: tuple[Path, ...] = field(default_factory=own_code.loaded_files)
    """The Python files that the user had loaded, which each further process needs too."""

    def load_code(self) -> None:
        """Run the user's own Python files that the run needs."""
        named = code_files(self.settings)
        others = [file for file in self.loaded_code if file.name not in {each.name for each in named}]
        for file in (*others, *named):
            own_code.load_file(file)

    def config(self) -> Config:
        """What the run's `config.toml` is to hold."""
        return Config(self.settings.stored(), self.task.name, self.source.folder, self.source.validation, self.run_id)


def request_run(folder: Path, wanted: Config, find_task: TaskLookup, overwrite: bool = False) -> RunRequest:
    """Check what is `wanted`, and make the request for a new run.

    If `folder` holds a run already, the request is to resume that one, with the changes that resuming allows.
    """
    run = Run(folder)
    stored = run.stored_config()
    # A run that never reached a checkpoint has nothing that new settings could contradict.
    resumed = stored if not overwrite and run.checkpoint_files() else None
    if not resumed and not overwrite:
        run.refuse_to_lose_models()
    stands_alone = wanted.task and wanted.data
    base = stored if stored and (resumed or not stands_alone) else Config()

    task_name = wanted.task or base.task
    data = wanted.data or base.data
    validation = wanted.validation or base.validation
    if not task_name or not data:
        raise UserError(f"{folder} holds no run to resume: to start one, give a task and a data folder.")
    if resumed and task_name != resumed.task:
        raise UserError(
            f"{folder} holds a {resumed.task} run, not a {task_name} run: choose another folder, or overwrite it."
        )
    task = find_task(task_name)
    settings = _parsed(task, changed(base.settings, wanted.settings))
    typed = _typed_among(settings, wanted.settings)
    before = _parsed(task, resumed.settings) if resumed else None
    if before:
        _refuse_changes(before, settings, folder)
        settings = settings.model_copy(update={"start_from": before.start_from})
    source = DataSource(data.absolute(), validation.absolute() if validation else None)
    _refuse_run_inside_data(folder, source)

    if resumed:
        start = _own_model(run)
        run_id = str(resumed.run_id)
    else:
        _refuse_start_inside_run(settings, folder)
        start = _held_starting_model(task, settings)
        run_id = uuid.uuid4().hex
    source = replace(source, start=start, resumes=resumed is not None)
    return RunRequest(run, task, source, settings, run_id, overwrite, typed, before)


def _parsed(task: AnyTask, values: Mapping[str, object]) -> TrainingSettings:
    """Check settings, and make their paths absolute, so that the run can be resumed from any folder."""
    absolute = with_absolute_paths(values, task.training_settings, Path())
    settings: TrainingSettings = task.training_settings.parse(absolute)
    return settings


def _typed_among(settings: TrainingSettings, given: Mapping[str, object]) -> dict[str, object]:
    """The settings that the user chose. The app writes them all, and then those at their defaults do not count."""
    stored = settings.stored()
    is_complete = stored.keys() <= given.keys()
    chosen = settings.model_dump(exclude_defaults=True) if is_complete else given
    return {name: value for name, value in stored.items() if name in chosen}


def _refuse_run_inside_data(folder: Path, source: DataSource) -> None:
    for data in (source.folder, source.validation):
        if data and folder.resolve().is_relative_to(data.resolve()):
            raise UserError(f"{folder} lies inside the data folder, where its files would be taken for data.")


def _refuse_start_inside_run(settings: TrainingSettings, folder: Path) -> None:
    start = Path(settings.start_from or "")
    if start.is_absolute() and start.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"Setting start_from names a model in {folder}, which this run would overwrite.")


def starting_model(task: AnyTask, settings: TrainingSettings) -> Model | None:
    """The model that `start_from` names, if any."""
    if not settings.start_from:
        return None
    model = find_model(settings.start_from)
    if model.metadata.task != task.name:
        raise UserError(f"Setting start_from names a {model.metadata.task} model, not a {task.name} one.")
    if model.metadata.members:
        raise UserError("Setting start_from names an ensemble, which cannot be trained: give the run of one fold.")
    return model


def _held_starting_model(task: AnyTask, settings: TrainingSettings) -> Model | None:
    """The starting model held in memory, so that the data, the plan and the weights go by one version of it."""
    model = starting_model(task, settings)
    return loaded(model) if model else None


def _own_model(run: Run) -> Model | None:
    """The model that a run has written so far, if one is readable."""
    for path in (run.last, run.best):
        with suppress(UserError):
            return read_model(path)
    return None


def _refuse_changes(stored: TrainingSettings, wanted: TrainingSettings, folder: Path) -> None:
    """Raise `UserError` for a setting that differs, and that resuming may not change."""
    before = stored.stored()
    after = wanted.stored()
    for key in sorted({*before, *after} - {*CHANGEABLE_ON_RESUME, "start_from"}):
        if before.get(key) != after.get(key) and not same_or_moved(before.get(key), after.get(key)):
            raise UserError(
                f"Setting {key} is {as_text(before.get(key)) or 'unset'} in the run in {folder}, and cannot change on "
                "resuming: choose another folder, or overwrite the run."
            )


def remember(run: Run) -> None:
    """Add a run to those that `known_runs` lists.

    Each run has a small file of its own that holds its path, so that processes never write the same one.
    """
    file_name = uuid.uuid5(uuid.NAMESPACE_URL, run.folder.as_uri()).hex
    write_bytes(_known_runs_folder() / file_name, bytes(run.folder))


def known_runs() -> list[Run]:
    """The runs that still exist, the newest first."""
    files = [file for file in _known_runs_folder().glob("*") if not file.name.endswith(PARTIAL)]
    runs = [Run(Path(file.read_text("utf-8", "surrogateescape"))) for file in files]
    existing = [run for run in runs if run.config.is_file()]
    return sorted(existing, key=lambda run: -run.config.stat().st_mtime)


def _known_runs_folder() -> Path:
    return home() / "known-runs"
