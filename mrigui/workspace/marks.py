"""Marks: what a patient has beside their items. Saved workspaces store each kind field by field."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mrigui.scans.measures.figures import Figure, WorldPoint
from mrigui.scans.visits import Visit
from mrigui.scans.voxels import Array
from mrigui.workspace.display import Focus, Look, Viewport
from mrigui.workspace.items import new_id

_Row = tuple[float, float, float, float]
Matrix = tuple[_Row, _Row, _Row, _Row]
REPORT_TEXT_ID = "report text"


@dataclass(frozen=True, kw_only=True)
class Mark:
    """A measurement, a key image, a visit's alignment or the report's text. A change makes a new one with its id."""

    name: str = field(repr=False)
    id: str = field(default_factory=new_id)
    revision: str = field(default_factory=new_id)

    def revised(self, **changes: Any) -> Self:
        """This mark with other content."""
        return replace(self, revision=new_id(), **changes)

    @property
    def needs(self) -> tuple[str, ...]:
        """The ids of the items without which it means nothing. It is hidden while one of them is removed."""
        return ()

    @property
    def is_work(self) -> bool:
        """Whether it holds something that opening the scans again would not bring back."""
        return True


@dataclass(frozen=True, kw_only=True)
class Measurement(Mark):
    """A figure on one item. Its numbers are not kept, but come from `OpenPatient.measured`."""

    item: str
    """The id of the item whose values it measures."""
    figure: Figure
    frame: int = 0

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.item,)


@dataclass(frozen=True, kw_only=True)
class KeyImage(Mark):
    """A view that was marked for the report, under its caption.

    It holds no pixels. It is drawn anew, so that it shows outlines and measurements as they are now.
    """

    viewport: Viewport
    """Its layers include the labels that were on show."""
    position: WorldPoint
    """In the world of the viewport's scan."""
    frame: int = 0
    looks: dict[str, Look] = field(default_factory=dict)
    """By id. An item that has none here is drawn as it is in the views."""
    focus: Focus | None = None
    """In the world of the viewport's scan. None shows the whole slice."""

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.viewport.base,)


@dataclass(frozen=True, kw_only=True)
class Alignment(Mark):
    """The outcome of registering one visit to a later one. It changes how they are shown, and no voxel."""

    visit: Visit
    onto: Visit
    rows: Matrix | None
    """The matrix from the earlier visit's RAS millimetres to the later's. None if the registration failed."""
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        is_rigid = np.isfinite(self.matrix).all() and abs(np.linalg.det(self.matrix) - 1) < 0.01
        if not (is_rigid and self.visit < self.onto):
            raise ValueError("an alignment moves a visit rigidly onto a later one")

    @property
    def matrix(self) -> Array:
        """`rows` as an array. After a failure, it leaves the visit where its headers put it."""
        return np.array(self.rows) if self.rows else np.eye(4)

    @property
    def is_work(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class ReportText(Mark):
    """What the user has written for the report."""

    text: str = field(repr=False)
    name: str = "The report's text"
    id: str = REPORT_TEXT_ID
