"""A PACS node's settings. They hold no secret: `secrets` keeps those."""

import ipaddress
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from mrigui.engine.setting_types import FilePath
from mrigui.engine.settings import Settings, setting

_LONGEST_TITLE = 16

Protocol = Literal["c-get", "c-move", "dicomweb"]
"""How studies are retrieved from a node. With the first two, it is searched by C-FIND and sent to by C-STORE."""


class Node(Settings):
    """A PACS node: where it is, how it is spoken to, and what each side is called."""

    name: str = setting("PACS", "What it is called here.", min_length=1, max_length=64)
    protocol: Protocol = setting("c-get", "How studies are retrieved from it.")
    host: str = setting("", "Its name or address.", max_length=253)
    port: int = setting(104, "Its DICOM port.", ge=1, le=65535)
    title: str = setting("ANY-SCP", "Its AE title.")
    own_title: str = setting("MRIGUI", "The AE title under which it knows this machine.")
    own_port: int = setting(11112, "The port of this machine to which it sends what is retrieved.", ge=1, le=65535)
    tls: bool = setting(False, "Encrypt the connection.")
    url: str = setting("", "The root of its DICOMweb services, such as https://pacs.example/dicom-web.")
    user: str = setting("", "The user name, if it asks for a name and a password in place of a token.")
    allow_unencrypted_token: bool = setting(False, "Send the token over plain http, where others can read it.")
    authority: FilePath = setting(None, "The PEM file that vouches for its certificate.", unset="the system's")
    certificate: FilePath = setting(None, "This machine's certificate, as a PEM file.", unset="none")
    key: FilePath = setting(None, "That certificate's private key, as a PEM file.", unset="in the certificate's file")
    timeout: float = setting(30.0, "How long it may stay silent.", unit="s", gt=0, le=600)

    def __str__(self) -> str:
        return f"{self.name} at {self.url}" if self.is_web else f"{self.name} at {self.host}:{self.port}"

    @property
    def is_web(self) -> bool:
        return self.protocol == "dicomweb"

    @property
    def is_encrypted(self) -> bool:
        return urlsplit(self.url).scheme == "https" if self.is_web else self.tls

    @property
    def is_on_this_machine(self) -> bool:
        """Whether what is said to it stays off the network."""
        host = urlsplit(self.url).hostname if self.is_web else self.host
        try:
            return ipaddress.ip_address(host or "").is_loopback
        except ValueError:
            return host == "localhost"

    @field_validator("name", "user")
    @classmethod
    def _one_line(cls, value: str) -> str:
        if not value.isprintable():
            raise ValueError("it should be one line of text")
        return value

    @field_validator("title", "own_title")
    @classmethod
    def _valid_title(cls, value: str) -> str:
        is_plain_text = value.isascii() and value.isprintable() and "\\" not in value
        if not (is_plain_text and 0 < len(value) <= _LONGEST_TITLE):
            raise ValueError(f"an AE title is 1 to {_LONGEST_TITLE} ASCII characters, with no backslash")
        return value

    @field_validator("url")
    @classmethod
    def _without_last_slash(cls, value: str) -> str:
        return value.rstrip("/")

    # The URL is checked here and not as a field, since the sentence for a field would quote a password in it.
    @model_validator(mode="after")
    def _complete(self) -> Self:
        if any(sign in self.url for sign in "@?#"):
            raise ValueError("the URL is kept as plain text, so it must hold no password, token or query")
        if self.is_web and not _is_web_address(self.url):
            raise ValueError("a DICOMweb node needs a URL such as https://pacs.example/dicom-web")
        if not self.is_web and not self.host:
            raise ValueError("the node needs a host")
        if (self.authority or self.certificate) and not self.is_encrypted:
            raise ValueError("certificates are given, but neither tls nor an https URL uses them")
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate")
        if self.protocol == "c-move" and self.tls and not self.certificate:
            raise ValueError("C-MOVE with TLS needs this machine's certificate, since the node connects back")
        return self


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return url.startswith(("http://", "https://")) and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
