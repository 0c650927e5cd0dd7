"""The model files on this machine: those that come with the app, and those that the user trained."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mrigui.engine.models import SUFFIX, Model, read_model
from mrigui.errors import UserError
from mrigui.files import RESOURCES, file_safe, home, unused, write_bytes, write_errors

_COPY = ".copy"
"""An empty file beside a model that was imported, which its run must not update."""


def _files() -> list[tuple[Path, str]]:
    folders = {"bundled": RESOURCES / "models", "trained": home() / "models"}
    return [(path, source) for source, folder in folders.items() for path in sorted(folder.glob(f"*{SUFFIX}"))]


def stored_models() -> tuple[list[Model], list[str]]:
    """The readable models, and a sentence on each that is not."""
    models, problems = [], []
    for path, source in _files():
        try:
            models.append(read_model(path, source))
        except UserError as error:
            problems.append(str(error))
    return models, problems


def find_model(name: str, methods: Sequence[Model] = ()) -> Model:
    """By name, by file, or by the folder of the run that trained it."""
    for method in methods:
        if method.name == name:
            return method
    for path, source in _files():
        if path.stem == name:
            return read_model(path, source)
    path = Path(name).expanduser()
    with suppress(OSError):
        for file in (path, path / f"best{SUFFIX}"):
            if file.is_file():
                return read_model(file)
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"The model file {name} does not exist.")
    names = [*(path.stem for path, _ in _files()), *(method.name for method in methods)]
    near = difflib.get_close_matches(name, names, 1)
    raise UserError(f"There is no model {name!r}: " + (f"did you mean {near[0]}?" if near else "see `mrigui models`."))


def _own_file(model: Model) -> Path:
    if model.source != "trained" or not model.path:
        raise UserError(f"{model.name} is not one of your own models, so it stays as it is.")
    return model.path


def rename_model(model: Model, name: str, reserved: Sequence[str] = ()) -> str:
    path, name = _own_file(model), name.strip()
    if name != file_safe(name):
        raise UserError(f"A model cannot be named {name!r:.80}: use letters, digits, dots and dashes.")
    if name != unused(name, [*reserved, *(file.stem for file, _ in _files() if file != path)]):
        raise UserError(f"There is a model named {name} already.")
    with write_errors(path):
        if (mark := path.with_suffix(_COPY)).exists():
            mark.rename(path.with_name(name + _COPY))
        path.rename(path.with_name(name + SUFFIX))
    return name


def delete_model(model: Model) -> None:
    with write_errors(path := _own_file(model)):
        path.unlink()
        path.with_suffix(_COPY).unlink(missing_ok=True)


def add_to_library(path: Path, name: str, reserved: Sequence[str] = (), update: bool = True) -> str:
    """List a model, and return its name. With `update` it replaces an earlier one of the same run, and no other."""
    run_id = read_model(path).metadata.run_id
    same_run = [
        model.name
        for model in stored_models()[0]
        if model.source == "trained"
        and model.metadata.run_id == run_id
        and not _own_file(model).with_suffix(_COPY).exists()
    ]
    taken = [*reserved, *(file.stem for file, _ in _files())]
    name = same_run[0] if same_run and run_id and update else unused(file_safe(name), taken)
    target = home() / "models" / f"{name}{SUFFIX}"
    if update:
        with write_errors(target):
            target.with_suffix(_COPY).unlink(missing_ok=True)
    else:
        write_bytes(target.with_suffix(_COPY), b"")
    write_bytes(target, path.read_bytes())
    return name
