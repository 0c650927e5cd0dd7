"""Left and right: in a label's name, and about the midplane."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from mrigui.scans.voxels import Array

_SIDED_NAME = re.compile(r"(left|right)[-_ ]+(.+)", re.IGNORECASE)
_LEAST_SHARE = 0.1
"""A thing is on both sides once the side with less of it has this share."""


class Side(StrEnum):
    """The patient's side."""

    LEFT = "left"
    RIGHT = "right"
    BOTH = "both"


class SidedName(NamedTuple):
    """A name such as `Left-Thalamus`, in its two parts."""

    side: Side | None
    rest: str


def split_side(name: str) -> SidedName:
    """Take the side off a name that has one as its first word."""
    match = _SIDED_NAME.fullmatch(name)
    return SidedName(Side(match[1].lower()), match[2]) if match else SidedName(None, name)


def side_by_amounts(left: float, right: float) -> Side | None:
    """The side of a thing of which so much is on the left, and so much on the right."""
    if not left + right:
        return None
    if min(left, right) >= _LEAST_SHARE * (left + right):
        return Side.BOTH
    return Side.LEFT if left > right else Side.RIGHT


def side_of_points(points: Array, midplane: Sequence[float] | None) -> Side | None:
    """The side of positions of shape (n, 3), in RAS millimetres. It is unknown without a midplane."""
    if midplane is None:
        return None
    rightwards = points @ np.array(midplane[:3]) + midplane[3]
    return side_by_amounts(int((rightwards < 0).sum()), int((rightwards > 0).sum()))
