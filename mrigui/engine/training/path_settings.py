"""The settings that name a file or a model. Their types say which they are."""

from collections.abc import Mapping
from pathlib import Path

from mrigui.engine import library
from mrigui.engine.own_code import Reference
from mrigui.engine.setting_types import Meaning
from mrigui.engine.settings import Settings


def with_absolute_paths(values: Mapping[str, object], model: type[Settings], folder: Path) -> dict[str, object]:
    """Settings as they were typed, with each relative path taken from `folder`. A model's name stays a name."""
    absolute = dict(values)
    for field in model.described():
        value = values.get(field.name)
        if not isinstance(value, str) or field.is_unset_by(value):
            continue
        text = value.strip()
        is_code_file = field.meaning is Meaning.CODE and _code_file(text)
        if is_code_file or field.meaning is Meaning.PATH or (field.meaning is Meaning.MODEL and _is_path(text, folder)):
            absolute[field.name] = str(folder.absolute() / Path(text).expanduser())
    return absolute


def code_files(settings: Settings) -> list[Path]:
    """The Python files that settings name."""
    names = [getattr(settings, field.name) for field in settings.described() if field.meaning is Meaning.CODE]
    files = [_code_file(name) for name in names if name]
    return [file for file in files if file]


def _code_file(text: str) -> Path | None:
    try:
        reference = Reference.parse(text)
    except ValueError:
        return None  # checking the settings reports it
    return Path(reference.source) if reference.is_file else None


def _is_path(model: str, folder: Path) -> bool:
    """Whether a model is given by its file or its run's folder. A name in the model list comes first."""
    if library.is_listed(model):
        return False
    return library.looks_like_a_path(model) or (folder / model).exists()


def same_or_moved(before: object, after: object) -> bool:
    """Whether a run's stored path and the one given now can stand for one file: the same one, or one that has moved."""
    if not (isinstance(before, str) and isinstance(after, str) and Path(before).is_absolute()):
        return False
    if code_file := _code_file(before):
        is_same_name = Path(before).name == Path(after).name
        return is_same_name and (not code_file.exists() or code_file.parent.resolve() == Path(after).parent.resolve())
    return not Path(before).exists() or Path(before).resolve() == Path(after).resolve()
