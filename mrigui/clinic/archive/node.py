"""A PACS node's settings."""

from typing import Literal

from pydantic import field_validator

from mrigui.engine.settings import Settings, setting

_LONGEST_TITLE = 16


class Node(Settings):
    """A PACS node: where it is, and what each side is called."""

    name: str = setting("PACS", "What it is called here.", min_length=1, max_length=64)
    protocol: Literal["c-get"] = setting("c-get", "How studies are retrieved from it.")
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
