"""The model files on this machine: those that come with the app, and those that the user trained or imported.

A name means one model. No model is stored under the name of a method or of another model, in any letter case. A file
that has such a name all the same, as an earlier version may have left it, stays as it is and is listed under another.
"""

import difflib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mrigui.engine.models import SUFFIX, Model, loaded, read_model
from mrigui.errors import UserError
from mrigui.files import RESOURCES, file_safe, home, refuse_locked, unused, write_bytes, write_errors

_COPY = ".copy"
"""The ending of an empty file beside a model that was imported, which its run must not update."""
_CLASH_ENDING = "-trained"
"""What is added to the name of a user's file that is named like a method or a bundled model."""

_name_sources: list[Callable[[], Iterable[str]]] = []


def reserve_names(names: Callable[[], Iterable[str]]) -> None:
    """Keep stored models from taking the names that `names` returns.

    The engine knows no task, so the list of tasks tells it of their methods. `names` is called at each use, since a
    user can add a task later.
    """
    _name_sources.append(names)


def _reserved_names() -> list[str]:
    return [name for names in _name_sources for name in names()]


@dataclass(frozen=True)
class _Entry:
    """A file in the library, and the name under which it is listed."""

    name: str
    path: Path
    source: str

    def read(self) -> Model:
        return replace(read_model(self.path, self.source), name=self.name)


def _own_folder() -> Path:
    return home() / "models"


def _entries() -> list[_Entry]:
    """Every file in the library, readable or not. The bundled ones come first."""
    bundled_files = sorted((RESOURCES / "models").glob(f"*{SUFFIX}"))
    own_files = sorted(_own_folder().glob(f"*{SUFFIX}"))
    built_in = [*_reserved_names(), *(path.stem for path in bundled_files)]
    taken = [*built_in, *(path.stem for path in own_files)]
    entries = [_Entry(path.stem, path, "bundled") for path in bundled_files]
    for path in own_files:
        name = path.stem
        if _is_among(name, built_in):
            name = unused(name + _CLASH_ENDING, taken)
            taken.append(name)
        entries.append(_Entry(name, path, "trained"))
    return entries


def _is_among(name: str, names: Iterable[str]) -> bool:
    return any(name.casefold() == other.casefold() for other in names)


def _taken_names(apart_from: Path | None = None) -> list[str]:
    """The names that a model cannot be given: those that are reserved or listed, and those of the files."""
    names = _reserved_names()
    for entry in _entries():
        if entry.path != apart_from:
            names += [entry.name, entry.path.stem]
    return names


def stored_models() -> tuple[list[Model], list[str]]:
    """List the readable models, and give a sentence on each file that is not readable."""
    models = []
    problems = []
    for entry in _entries():
        try:
            models.append(entry.read())
        except UserError as error:
            problems.append(str(error))
    return models, problems


def is_listed(name: str) -> bool:
    """Whether a method or a model in the library has this name."""
    return name in _taken_names()


def looks_like_a_path(name: str) -> bool:
    """Whether a text that names no listed model can only be meant as a path."""
    return bool(Path(name).suffix) or Path(name).name != name


def find_model(name: str, methods: Sequence[Model] = ()) -> Model:
    """Find a model by its name, by its file, or by the folder of the run that trained it."""
    for method in methods:
        if method.name == name:
            return method
    entries = _entries()
    listed_as = [entry for entry in entries if entry.name == name]
    # A script or a stored setting may know a model by its file's name, under which it was once listed.
    stored_as = [entry for entry in entries if entry.path.stem == name]
    if matches := listed_as + stored_as:
        return matches[0].read()
    if name in _reserved_names():
        raise UserError(f"{name} is a method that needs no training, so it has no weights to use here.")
    path = Path(name).expanduser()
    with suppress(OSError):
        for file in (path, path / f"best{SUFFIX}"):
            refuse_locked(file)
            if file.is_file():
                return read_model(file)
    if looks_like_a_path(name):
        raise UserError(f"The model file {name} does not exist.")
    known_names = [entry.name for entry in entries] + [method.name for method in methods]
    near = difflib.get_close_matches(name, known_names, 1)
    hint = f"did you mean {near[0]}?" if near else "see `mrigui models`."
    raise UserError(f"There is no model {name!r}: {hint}")


def _own_file(model: Model) -> Path:
    if model.source != "trained" or not model.path:
        raise UserError(f"{model.name} is not one of your own models, so it stays as it is.")
    return model.path


def rename_model(model: Model, name: str, reserved: Sequence[str] = ()) -> str:
    """Give one of the user's models a new name, and return it. `reserved` are further names to refuse."""
    path = _own_file(model)
    name = name.strip()
    if name != file_safe(name):
        raise UserError(f"A model cannot be named {name!r:.80}: use letters, digits, dots and dashes.")
    if _is_among(name, [*reserved, *_taken_names(apart_from=path)]):
        raise UserError(f"There is a model named {name} already.")
    copy_mark = path.with_suffix(_COPY)
    with write_errors(path):
        if copy_mark.exists():
            copy_mark.rename(path.with_name(name + _COPY))
        path.rename(path.with_name(name + SUFFIX))
    return name


def delete_model(model: Model) -> None:
    """Remove one of the user's models from the library."""
    path = _own_file(model)
    with write_errors(path):
        path.unlink()
        path.with_suffix(_COPY).unlink(missing_ok=True)


def add_to_library(source: Path | Model, name: str, reserved: Sequence[str] = (), update: bool = True) -> str:
    """Copy a model into the library, and return its name there: `name`, with a number if that is taken or `reserved`.

    With `update` it replaces an earlier model of the same run, and no other. Without, it is a copy that its run
    never replaces.
    """
    model = loaded(read_model(source) if isinstance(source, Path) else source)
    earlier = _listed_by_run(model.metadata.run_id) if update else None
    if earlier:
        name = earlier.name
        target = _own_file(earlier)
    else:
        name = unused(file_safe(name), [*reserved, *_taken_names()])
        target = _own_folder() / f"{name}{SUFFIX}"
    if update:
        with write_errors(target):
            target.with_suffix(_COPY).unlink(missing_ok=True)
    else:
        write_bytes(target.with_suffix(_COPY), b"")
    write_bytes(target, model.file_content())
    return name


def _listed_by_run(run_id: str) -> Model | None:
    """The model that a run has put into the library, if any. An imported copy of it does not count."""
    if not run_id:
        return None
    models, _ = stored_models()
    for model in models:
        is_of_run = model.source == "trained" and model.metadata.run_id == run_id
        if is_of_run and not _own_file(model).with_suffix(_COPY).exists():
            return model
    return None
