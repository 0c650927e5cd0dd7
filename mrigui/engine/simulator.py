"""What a task supplies so that the window can simulate its kind of input from a good scan."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from mrigui.engine.control import Control
from mrigui.engine.settings import Settings
from mrigui.scans.volume import Volume

SimulationSettings = TypeVar("SimulationSettings", bound=Settings)


class Simulator(ABC, Generic[SimulationSettings]):
    """Makes a measurement that was never taken, such as an undersampled scan. Only `simulate` may import torch."""

    verb: str
    """What the menu and the button call it."""
    about: str
    """A sentence or two for its dialog."""
    settings: type[SimulationSettings]

    @abstractmethod
    def objection(self, volume: Volume) -> str:
        """A sentence on why nothing can be simulated from this scan, or nothing."""

    @abstractmethod
    def first_offer(self, volume: Volume) -> SimulationSettings:
        """The settings that the dialog starts with."""

    @abstractmethod
    def idle_settings(self, volume: Volume) -> tuple[str, ...]:
        """The names of the settings that have no effect on this scan."""

    @abstractmethod
    def check(self, volume: Volume, settings: SimulationSettings) -> None:
        """Raise `UserError` if `simulate` would refuse."""

    @abstractmethod
    def simulate(self, volume: Volume, settings: SimulationSettings, control: Control) -> Volume:
        """The simulated scan, on the same grid."""


AnySimulator = Simulator[Any]
