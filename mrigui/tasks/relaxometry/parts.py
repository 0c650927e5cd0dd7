"""Sorting a case's images by the part of the complex signal that they hold. Parts are never mixed in one fit."""

from collections.abc import Sequence
from enum import IntEnum

from mrigui.scans.parameters import FrameParameters
from mrigui.scans.volume import Content


class Part(IntEnum):
    """What a fit can take of the signal. A higher one is preferred."""

    REAL = 1
    COMPLEX = 2
    """A real part with its imaginary one, which together give the magnitude."""
    MAGNITUDE = 3


def by_part(images: Sequence[FrameParameters]) -> dict[Part, list[FrameParameters]]:
    """Sort the images that are in use. One that is no signal is only in use if the user says that it is a magnitude."""
    real = [image for image in images if image.content is Content.REAL]
    return {
        Part.MAGNITUDE: [image for image in images if image.content not in (Content.REAL, Content.IMAGINARY)],
        Part.COMPLEX: [image for image in real if imaginary_partner(image, images)],
        Part.REAL: real,
    }


def imaginary_partner(real: FrameParameters, images: Sequence[FrameParameters]) -> FrameParameters | None:
    """Find the imaginary part that was measured with a real one. Repeated measurements are paired in their order."""
    twins = [image for image in images if image.values == real.values and image.volume.same_grid(real.volume)]
    reals = [image for image in twins if image.content is Content.REAL]
    imaginaries = [image for image in twins if image.content is Content.IMAGINARY]
    return imaginaries[reals.index(real)] if len(imaginaries) == len(reals) else None
