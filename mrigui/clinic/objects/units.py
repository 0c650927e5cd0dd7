"""The unit that a result's values are written in."""

from typing import NamedTuple

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from mrigui.scans.volume import Content, Kind, Volume

_FRACTIONS = ("probability", "entropy")
"""The maps whose values run from 0 to 1."""
_PERCENTAGES = ("change",)


class Unit(NamedTuple):
    """A unit, and the factor from a volume's values to values in it."""

    symbol: str
    """Empty where the values have no unit."""
    code: Code
    factor: float = 1


def unit_of(volume: Volume, milliseconds: bool) -> Unit:
    """With `milliseconds`, times are in those and fractions in percent, since viewers show small numbers badly."""
    if volume.content is Content.CT:
        return Unit("HU", codes.UCUM.HounsfieldUnit)
    if volume.unit == "s":
        return Unit("ms", codes.UCUM.Millisecond, 1000) if milliseconds else Unit("s", codes.UCUM.Second)
    if is_fraction(volume):
        return Unit("%", codes.UCUM.Percent, 100) if milliseconds else Unit("", codes.UCUM.NoUnits)
    if volume.kind is Kind.MAP and volume.name in _PERCENTAGES:
        return Unit("%", codes.UCUM.Percent)
    return Unit("", codes.UCUM.ArbitraryUnit)


def is_fraction(volume: Volume) -> bool:
    """Whether it is a map whose values run from 0 to 1."""
    return volume.kind is Kind.MAP and volume.name in _FRACTIONS
