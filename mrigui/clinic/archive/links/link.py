"""What searching, retrieving and sending need of a connection to a node."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Mapping, Sequence
from typing import Literal, NamedTuple

from pydicom import Dataset
from pydicom.uid import UID

from mrigui.clinic.archive.links.call import Call
from mrigui.clinic.archive.links.inbox import Inbox
from mrigui.errors import UserError

Level = Literal["STUDY", "SERIES", "IMAGE"]


class Refusal(UserError):
    """The node answered, and did not do all that it was asked. The link can still be used."""


class ObjectKind(NamedTuple):
    """A class of DICOM object, and how it is encoded."""

    sop_class: UID
    syntax: UID


class Link(ABC):
    """A connection to a node, which is made when it is first needed.

    Each method raises `Refusal` if the node says no, and any other `UserError` if it cannot be spoken to.
    """

    def __init__(self, call: Call) -> None:
        self.call = call
        self.node = call.node

    @abstractmethod
    def echo(self) -> None:
        """Check that the node answers."""

    @abstractmethod
    def find(self, level: Level, matching: Mapping[str, str], wanted: Sequence[str]) -> Generator[Dataset, None, None]:
        """The `wanted` fields of all that matches. Below a study, `matching` has the UIDs of the levels above."""

    @abstractmethod
    def fetch(self, inbox: Inbox, only: str = "") -> None:
        """Retrieve the inbox's series into it, or `only` the object with this UID."""

    @abstractmethod
    def store(self, instance: Dataset, kinds: Collection[ObjectKind]) -> None:
        """Send one object, and return once the node has confirmed it. `kinds` are those of all that will be sent."""

    @abstractmethod
    def close(self) -> None:
        """End the connection."""
