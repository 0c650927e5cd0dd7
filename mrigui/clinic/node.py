"""The PACS node's settings, and where they are kept. Until there are some, nothing connects."""

import json
from typing import Self

from pydantic import field_validator

from mrigui.engine.settings import Settings, setting
from mrigui.errors import UserError, cause_of
from mrigui.files import check_version, home, write_json

FORMAT_VERSION = 1
_FILE = "pacs.json"
_LONGEST_TITLE = 16


class Node(Settings):
    """A PACS node: where it is, and what each side is called."""

    host: str = setting("", "The node's name or address.", max_length=253)
    port: int = setting(104, "Its DICOM port.", ge=1, le=65535)
    title: str = setting("ANY-SCP", "Its AE title.")
    own_title: str = setting("MRIGUI", "The AE title under which it knows this machine.")
    timeout: float = setting(30.0, "How long to wait for an answer.", unit="s", gt=0, le=600)

    def __str__(self) -> str:
        return f"{self.title} at {self.host}:{self.port}"

    @field_validator("title", "own_title")
    @classmethod
    def _valid_title(cls, value: str) -> str:
        is_plain_text = value.isascii() and value.isprintable() and "\\" not in value
        if not (is_plain_text and 0 < len(value) <= _LONGEST_TITLE):
            raise ValueError(f"an AE title is 1 to {_LONGEST_TITLE} ASCII characters, with no backslash")
        return value

    @classmethod
    def load(cls) -> Self:
        """The saved node, or one with no host if none was saved."""
        path = home() / _FILE
        if not path.exists():
            return cls()
        try:
            fields = dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
        check_version(fields.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
        return cls.parse(fields)

    def save(self) -> None:
        """Keep it in the user's folder."""
        write_json(home() / _FILE, {"format_version": FORMAT_VERSION, **self.stored()})

    def checked(self) -> Self:
        """The node itself. Raises `UserError` if it has no host."""
        if not self.host:
            raise UserError("No PACS is set up: give its host under File > PACS.")
        return self
