"""The types of settings that mean more than their text says.

A front end with a control of its own for such a setting finds it by its `Meaning`, never by its name.
"""

from enum import Enum, auto
from typing import Annotated


class Meaning(Enum):
    """What a setting's value stands for."""

    CHANNELS = auto()
    """Which scan goes to which of a model's channels, as `T1=name, FLAIR=name`."""
    SCAN_PARAMETERS = auto()
    """Corrections of the scans' acquisition parameters, as `scans.parameters` reads them."""
    AXES = auto()
    """The names of a bare k-space array's axes."""
    POINT = auto()
    """A place in the patient, in RAS millimetres. The window sets it to the crosshair if `Task.needs_point`."""
    DEVICE = auto()
    MEMORY = auto()
    MODEL = auto()
    """The name or file of another model of the same task."""
    PATH = auto()
    """A file or a folder."""
    CODE = auto()
    """A class or function in the user's own code, as `file.py:Name`. The file is run when training is asked for."""


ChannelAssignment = Annotated[str | None, Meaning.CHANNELS]
ScanParameters = Annotated[str | None, Meaning.SCAN_PARAMETERS]
AxisNames = Annotated[tuple[str, ...] | None, Meaning.AXES]
Point = Annotated[tuple[float, ...] | None, Meaning.POINT]
Device = Annotated[str, Meaning.DEVICE]
Gigabytes = Annotated[float | None, Meaning.MEMORY]
ModelName = Annotated[str | None, Meaning.MODEL]
FilePath = Annotated[str | None, Meaning.PATH]
CodeName = Annotated[str | None, Meaning.CODE]
