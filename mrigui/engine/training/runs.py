"""A run's folder: its files, its lock, and the list of runs that this user has made."""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import filelock

from mrigui.engine.library import find_model
from mrigui.engine.models import Model, loaded, read_model
from mrigui.engine.settings import CHANGEABLE_ON_RESUME, TrainingSettings, as_text, changed
from mrigui.engine.task import AnyTask, DataSource, TaskLookup
from mrigui.engine.training.config import Config
from mrigui.errors import UserError
from mrigui.files import PARTIAL, home, write_bytes, write_errors


class Run:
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
        return self.checkpoints, self.best, self.last, self.history, self.samples, self.tensorboard

    def stored_config(self) -> Config | None:
        """None for a folder that no run has used. Other people's files are never taken for a run's."""
        config = Config.read(self.config) if self.config.is_file() else None
        if config and config.run_id:
            return config
        if self.folder.is_file():
            raise UserError(f"{self.folder} is a file: a run needs a folder.")
        for path in (self.config, *self.products):
            if path.exists():
                raise UserError(f"{self.folder} is not a run, and training would overwrite its {path.name}.")
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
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
        with write_errors(self.folder):
            for path in self.products:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


@dataclass(frozen=True)
class RunRequest:
    """Everything that training needs, checked."""

    run: Run
    task: AnyTask
    source: DataSource
    settings: TrainingSettings
    run_id: str
    overwrite: bool = False

    def config(self) -> Config:
        return Config(self.settings.stored(), self.task.name, self.source.folder, self.source.validation, self.run_id)


def request_run(folder: Path, wanted: Config, find_task: TaskLookup, overwrite: bool = False) -> RunRequest:
    """A new run or, if `folder` holds one already, that run with the changes that resuming allows."""
    run = Run(folder)
    stored = run.stored_config()
    # A run that never reached a checkpoint has nothing that new settings could contradict.
    resuming = stored if not overwrite and any(run.checkpoints.glob("*.pt")) else None
    base = stored if stored and (resuming or not (wanted.task and wanted.data)) else Config()
    name, data, validation = wanted.task or base.task, wanted.data or base.data, wanted.validation or base.validation
    if not name or not data:
        raise UserError(f"{folder} holds no run to resume: to start one, give a task and a data folder.")
    if resuming and name != resuming.task:
        raise UserError(
            f"{folder} holds a {resuming.task} run, not a {name} run: choose another folder, or overwrite it."
        )
    task = find_task(name)
    settings = task.training_settings.parse(changed(base.settings, wanted.settings))
    if resuming:
        _refuse_changes(task.training_settings.parse(resuming.settings).stored(), settings.stored(), folder)
    source = DataSource(data.absolute(), validation.absolute() if validation else None)
    for inputs in (source.folder, source.validation):
        if inputs and run.folder.resolve().is_relative_to(inputs.resolve()):
            raise UserError(f"{folder} lies inside the data folder, where its files would be taken for data.")
    if settings.start_from and not resuming and (start := Path(settings.start_from).expanduser()).exists():
        if start.resolve().is_relative_to(run.folder.resolve()):
            raise UserError(f"Setting start_from names a model in {folder}, which this run would overwrite.")
        settings = settings.model_copy(update={"start_from": str(start.absolute())})
    source = replace(source, start=_own_model(run) if resuming else _held_starting_model(task, settings))
    request = RunRequest(run, task, source, settings, uuid.uuid4().hex, overwrite)
    return replace(request, run_id=str(resuming.run_id)) if resuming else request


def starting_model(task: AnyTask, settings: TrainingSettings) -> Model | None:
    """The model that `start_from` names, if any."""
    if not settings.start_from:
        return None
    model = find_model(settings.start_from)
    if model.metadata.task != task.name:
        raise UserError(f"Setting start_from names a {model.metadata.task} model, not a {task.name} one.")
    return model


def _held_starting_model(task: AnyTask, settings: TrainingSettings) -> Model | None:
    """The starting model held in memory, so that the data, the plan and the weights go by one version of it."""
    model = starting_model(task, settings)
    return loaded(model) if model else None


def _own_model(run: Run) -> Model | None:
    for path in (run.last, run.best):
        with suppress(UserError):
            return read_model(path)
    return None


def _refuse_changes(before: Mapping[str, object], after: Mapping[str, object], folder: Path) -> None:
    for key in sorted({*before, *after} - {*CHANGEABLE_ON_RESUME, "start_from"}):
        if before.get(key) != after.get(key):
            raise UserError(
                f"Setting {key} is {as_text(before.get(key)) or 'unset'} in the run in {folder}, and cannot change on "
                "resuming: choose another folder, or overwrite the run."
            )


def remember(run: Run) -> None:
    """One small file a run, so that processes never write the same one."""
    write_bytes(home() / "known-runs" / uuid.uuid5(uuid.NAMESPACE_URL, run.folder.as_uri()).hex, bytes(run.folder))


def known_runs() -> list[Run]:
    """The runs that still exist, the newest first."""
    notes = [note for note in (home() / "known-runs").glob("*") if not note.name.endswith(PARTIAL)]
    runs = [Run(Path(note.read_text("utf-8", "surrogateescape"))) for note in notes]
    return sorted((run for run in runs if run.config.is_file()), key=lambda run: -run.config.stat().st_mtime)
