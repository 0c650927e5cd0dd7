"""A sweep's folder, and the runs that it is to hold."""

import itertools
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from mrigui.engine.settings import Settings, as_text, changed
from mrigui.engine.task import AnyTask
from mrigui.engine.training.config import Config
from mrigui.engine.training.path_settings import with_absolute_paths
from mrigui.engine.training.runs import Run, RunRequest, request_run
from mrigui.errors import UserError
from mrigui.files import file_safe, unused, write_bytes
from mrigui.tasks import find_task

MOST_RUNS = 1000
PLAN_FILE = "sweep.toml"
_VARIED = "vary"
_FINISHED = "finished"


def variations(texts: Iterable[str]) -> dict[str, list[str]]:
    """Read `KEY=A,B` into each key's values. Values that hold commas themselves are separated by semicolons."""
    varied = {}
    for text in texts:
        key, _, written = text.partition("=")
        values = [value.strip() for value in written.split(";" if ";" in written else ",")]
        if not key.strip() or not all(values) or len(values) < 2:
            raise UserError(f"{text!r} should give two values or more for a setting, as in learning_rate=0.001,0.01.")
        if key.strip() in varied:
            raise UserError(f"Setting {key.strip()} is varied twice: give all of its values at once.")
        varied[key.strip()] = values
    return varied


def device_names(text: str) -> list[str]:
    """Read `cuda:0, cuda:1` into the names of a sweep's devices."""
    return text.replace(",", " ").split()


@dataclass(frozen=True)
class Variant:
    """One choice of the varied settings, with its runs: one for each fold."""

    name: str
    """Of its model in the list."""
    values: Mapping[str, object]
    runs: list[Run]


@dataclass(frozen=True)
class Sweep:
    """Every combination of some settings' values, each trained once for each fold."""

    folder: Path
    shared: Config
    """The task, the data and the settings of all its runs. `folds` is among them."""
    varied: Mapping[str, list[object]] = field(default_factory=dict)

    @classmethod
    def at(cls, folder: Path) -> "Sweep | None":
        """The sweep that a folder holds, if any."""
        if not (folder / PLAN_FILE).is_file():
            return None
        stored = Config.read(folder / PLAN_FILE)
        varied = stored.settings.pop(_VARIED, {})
        is_whole = isinstance(varied, dict) and all(isinstance(values, list) for values in varied.values())
        if not (is_whole and stored.task and stored.data):
            raise UserError(f"{folder / PLAN_FILE} is damaged: it lacks its task, its data or its varied values.")
        return cls(folder.absolute(), stored, varied)

    @property
    def task(self) -> AnyTask:
        return find_task(str(self.shared.task))

    @property
    def folds(self) -> int:
        """It is 1 without cross-validation."""
        return int(self.shared.settings.get("folds") or 1)

    def variants(self) -> list[Variant]:
        """Each combination of the varied values, with the last setting changing fastest."""
        variants: list[Variant] = []
        for combination in itertools.product(*self.varied.values()):
            values = dict(zip(self.varied, combination, strict=True))
            parts = [f"{key}-{Path(as_text(value)).name}" for key, value in values.items()]
            name = unused(file_safe("_".join([self.folder.name, *parts])), [variant.name for variant in variants])
            endings = [f"_fold-{fold + 1}" for fold in range(self.folds)] if self.folds > 1 else [""]
            variants.append(Variant(name, values, [Run(self.folder / f"{name}{ending}") for ending in endings]))
        return variants

    def runs(self) -> list[Run]:
        """All of its runs, in the order in which they are trained."""
        return [run for variant in self.variants() for run in variant.runs]

    def request(self, variant: Variant, run: Run, device: str | None = None) -> RunRequest:
        """The request to start or resume one run. A fold's model stays out of the list, where the ensemble goes."""
        settings = changed(self.shared.settings, variant.values)
        if self.folds > 1:
            settings["fold"] = variant.runs.index(run) + 1
        if device:
            settings["device"] = device
        request = request_run(run.folder, replace(self.shared, settings=settings), find_task)
        return replace(request, lists_model=self.folds == 1)

    def is_finished(self, run: Run) -> bool:
        return (run.folder / _FINISHED).exists() and run.last.exists()

    def mark_finished(self, run: Run) -> None:
        write_bytes(run.folder / _FINISHED, b"")

    def save(self) -> None:
        """Write the plan into the folder."""
        replace(self.shared, settings={**self.shared.settings, _VARIED: dict(self.varied)}).write(
            self.folder / PLAN_FILE
        )


def plan_sweep(folder: Path, wanted: Config, varied: Mapping[str, list[str]]) -> Sweep:
    """Check a new sweep and every run of it, and write its plan. If the folder holds one already, that is resumed."""
    stored = Sweep.at(folder)
    if stored and wanted == Config() and not varied:
        return stored
    sweep = _checked(folder.absolute(), wanted, varied)
    if stored and _text_of(stored) != _text_of(sweep):
        raise UserError(f"{folder} holds another sweep: to resume it, give only its folder, or choose another folder.")
    if not stored and Run(folder).stored_config():
        raise UserError(f"{folder} holds a single run: choose another folder for the sweep.")
    for variant in sweep.variants():
        sweep.request(variant, variant.runs[0])
    sweep.save()
    return sweep


def _checked(folder: Path, wanted: Config, varied: Mapping[str, list[str]]) -> Sweep:
    """The sweep with its values as they are stored, and with absolute paths."""
    if not wanted.task or not wanted.data:
        raise UserError(f"To start a sweep in {folder}, give a task and a data folder. To resume one, give no more.")
    model = find_task(wanted.task).training_settings
    if reserved := {"fold", "folds"} & varied.keys() or {"fold"} & wanted.settings.keys():
        raise UserError(f"Setting {min(reserved)} cannot be chosen in a sweep, which trains each of its folds.")
    shared = _as_stored(model, wanted.settings, wanted.settings)
    values = {}
    for key, texts in varied.items():
        values[key] = [_as_stored(model, changed(shared, {key: text}), [key]).get(key, "") for text in texts]
        if len(set(map(as_text, values[key]))) < len(texts):
            raise UserError(f"Setting {key} is given the same value twice.")
    validation = wanted.validation.absolute() if wanted.validation else None
    sweep = Sweep(folder, Config(shared, wanted.task, wanted.data.absolute(), validation), values)
    count = sweep.folds * math.prod(map(len, values.values()))
    if not 1 < count <= MOST_RUNS:
        raise UserError(f"A sweep has 2 to {MOST_RUNS} runs, and this one has {count}: vary a setting, or set folds.")
    if sweep.folds > 1 and validation:
        raise UserError("Folds cannot go with a validation folder: use one or the other.")
    return sweep


def _as_stored(model: type[Settings], typed: Mapping[str, object], keys: Iterable[str]) -> dict[str, object]:
    """Some of the typed settings, once they are checked. One that is unset is left out."""
    stored = model.parse(with_absolute_paths(typed, model, Path())).stored()
    return {key: stored[key] for key in keys if key in stored}


def _text_of(sweep: Sweep) -> str:
    """What a sweep trains, in a form that does not tell a tuple from a list."""
    shared = sweep.shared
    parts = [shared.task, shared.data, shared.validation, shared.settings, list(sweep.varied.items())]
    return json.dumps(parts, default=str, sort_keys=True)
