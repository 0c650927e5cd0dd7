"""The TOML file of training settings: a recipe, or a run's `config.toml`."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from mrigui.errors import UserError, cause_of
from mrigui.files import check_version, write_bytes

FORMAT_VERSION = 1
_MAX_BYTES = 1_000_000
_ADVICE_BY_SIGN = {
    "\\": "Put a path with backslashes in single quotes.",
    "\N{NO-BREAK SPACE}": "It has no-break spaces, as text from a web page does: type plain spaces for them.",
    "\N{LEFT DOUBLE QUOTATION MARK}": "It has curly quotes: type straight ones for them.",
}
"""What typically spoils a file that was typed or pasted. The parser's own words do not make these clear."""


@dataclass(frozen=True)
class Config:
    """What such a file holds: a heading that says what is trained on which data, and settings not yet checked."""

    settings: dict[str, Any] = field(default_factory=dict)
    task: str | None = None
    data: Path | None = None
    validation: Path | None = None
    run_id: str | None = None

    @classmethod
    def read(cls, path: Path) -> "Config":
        """Read a file. Its data folders are taken as relative to the file's own folder."""
        values = read_toml(path)
        check_version(values.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
        heading = {key: values.pop(key, None) for key in ("task", "data", "validation", "run_id")}
        for key, value in heading.items():
            if not isinstance(value, str | None):
                raise UserError(f"{path} has a {key} that is not text in quotes.")
        return cls(
            settings=values,
            task=heading["task"],
            data=_folder_named(heading["data"], path),
            validation=_folder_named(heading["validation"], path),
            run_id=heading["run_id"],
        )

    def write(self, path: Path) -> None:
        """Write the file, leaving out what is unset in the heading."""
        heading = {"task": self.task, "data": self.data, "validation": self.validation, "run_id": self.run_id}
        given = {key: str(value) for key, value in heading.items() if value is not None}
        text = tomli_w.dumps({"format_version": FORMAT_VERSION, **given, **self.settings})
        write_bytes(path, text.encode(errors="replace"))


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file that a user may have typed. Raises `UserError` with advice if it cannot be read."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UserError(f"{path} is too large to be a settings file.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text, as TOML must be: save it again as UTF-8.") from error
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        advice = "".join(f" {sentence}" for sign, sentence in _ADVICE_BY_SIGN.items() if sign in text)
        raise UserError(f"{path} is not valid TOML: {cause_of(error)}.{advice}") from error


def _folder_named(text: str | None, config_file: Path) -> Path | None:
    return config_file.parent / Path(text).expanduser() if text else None
