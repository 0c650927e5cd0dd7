"""What a task supplies so that the window can explain its parameter maps, without knowing the task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region


class Line(NamedTuple):
    """The points of one line in a graph."""

    x: Array
    y: Array


@dataclass(frozen=True)
class SignalCurves:
    """One voxel's signal against the acquisition parameter that was varied."""

    axis_title: str
    """That parameter with its unit, such as `TE (ms)`."""
    measured: Line
    fitted: list[Line]


class Spread(NamedTuple):
    """The mean and standard deviation of some values."""

    mean: float
    deviation: float


@dataclass(frozen=True)
class RegionValues:
    """The maps' values inside one structure of a label map."""

    label: int
    name: str
    voxels: int
    spreads: list[Spread]
    """One for each of the maps' `titles`."""


class ParameterMaps(ABC):
    """Maps of tissue parameters, together with the scans that they explain."""

    @property
    @abstractmethod
    def grid(self) -> Volume:
        """A volume on whose grid the maps lie."""

    @property
    @abstractmethod
    def titles(self) -> list[str]:
        """Each map's name with its unit on screen, such as `T1 (ms)`."""

    @abstractmethod
    def values_at(self, index: tuple[int, ...]) -> Mapping[str, float]:
        """One voxel's values by title, in the units on screen. Empty in air, which is not mapped."""

    @abstractmethod
    def curves(self, index: tuple[int, ...]) -> SignalCurves:
        """One voxel's measured signal, and the signal that its values predict."""

    @abstractmethod
    def regions(self, labels: Volume) -> list[RegionValues]:
        """The values in each structure of a label map, leaving out air."""

    @property
    @abstractmethod
    def can_synthesise(self) -> bool:
        """Whether the maps hold all that `synthesised` needs."""

    @abstractmethod
    def synthesised(self, repetition: float, echo: float, inversion: float, where: Region = ()) -> Array:
        """The spin-echo image for these times in seconds, after an inversion unless that time is 0."""

    def table(self, labels: Volume) -> list[list[object]]:
        """`regions` as a heading and a row for each, for a spreadsheet or a report."""
        heading: list[object] = ["region", "voxels"]
        for title in self.titles:
            heading += [f"{title} mean", f"{title} SD"]
        rows = [heading]
        for region in self.regions(labels):
            numbers = [float(f"{value:.4g}") for spread in region.spreads for value in spread]
            rows.append([region.name, region.voxels, *numbers])
        return rows
