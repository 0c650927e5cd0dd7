"""A node's token and its key's password. They go into the system's keyring, or else stay in memory: never a file."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from enum import Enum
from typing import TYPE_CHECKING

from mrigui.clinic.archive.node import Node

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

_SERVICE = "mrigui"
_LEAST_PRIORITY = 1
"""That of the keyrings which the library recommends. Those below it may write plain files."""

_in_memory: dict[str, str] = {}


class Secret(Enum):
    """A kind of secret, with what the user calls it."""

    TOKEN = "token"
    KEY_PASSWORD = "key password"

    def variable(self, node: Node) -> str:
        """The environment variable that can give it, such as `MRIGUI_TOKEN_MAIN` for the node Main."""
        return "_".join(["MRIGUI", self.name, re.sub(r"\W", "_", node.name.upper())])

    def account(self, node: Node) -> str:
        """What it is kept under. A token goes with its URL, so a node that is pointed elsewhere does not send it."""
        if self is Secret.TOKEN:
            return f"token for {node.user}@{node.url}" if node.user else f"token for {node.url}"
        return f"password of {node.key or node.certificate}"

    def of(self, node: Node) -> str:
        """The secret as it was typed since the start, or as the environment or the keyring has it, or else empty."""
        if known := _in_memory.get(self.account(node)) or os.environ.get(self.variable(node)):
            return known
        with suppress(Exception):  # each keyring has errors of its own, and the node will say that a token is missing
            if keyring := _safe_keyring():
                return keyring.get_password(_SERVICE, self.account(node)) or ""
        return ""

    def keep(self, node: Node, value: str) -> str:
        """Keep the secret. Returns a note for the user if no keyring took it, and otherwise nothing."""
        _in_memory[self.account(node)] = value
        with suppress(Exception):
            if keyring := _safe_keyring():
                keyring.set_password(_SERVICE, self.account(node), value)
                return ""
        return (
            f"This machine has no keyring that takes the {self.value}, so it is kept only until mrigui closes. "
            f"The environment variable {self.variable(node)} can give it at each start."
        )

    def forget(self, node: Node) -> None:
        """Remove the secret from memory and from the keyring, if it is there."""
        _in_memory.pop(self.account(node), None)
        with suppress(Exception):
            if keyring := _safe_keyring():
                keyring.delete_password(_SERVICE, self.account(node))


def _safe_keyring() -> KeyringBackend | None:
    """The system's keyring, if it has one. It may ask the user to unlock it, so call this on a worker."""
    import keyring

    chosen = keyring.get_keyring()
    candidates: list[KeyringBackend] = getattr(chosen, "backends", [chosen])  # it may be a chain of several
    return next((each for each in candidates if each.priority >= _LEAST_PRIORITY), None)
