"""Bringing a fit's inputs to known scales: Philips series to one scale, and a B1 map to a ratio. Needs no torch."""

from collections.abc import Sequence

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.parameters import FrameParameters
from mrigui.scans.voxels import Array
from mrigui.tasks.relaxometry.scheme import WHERE

_B1_UNITS = (1, 100)
"""What a map reads where the flip angle is the nominal one: it holds ratios or percentages."""
_PLAUSIBLE_B1 = (0.4, 1.6)
"""The range of the median ratio in tissue. A scanner sets its transmitter so that this is near 1."""
_ANGLE_UNITS = ("deg", "°", "rad")


def philips_scale(image: FrameParameters) -> float | None:
    """Find the factor by which a Philips image's values exceed the signal, or None if its header does not say.

    Philips scales each series anew to fill its 12 bits. Viewers show stored value × rescale slope, but only stored
    value / scale slope can be compared between series (Chenevert et al. 2014).
    """
    rescale_slope = image.stated("PhilipsRescaleSlope")
    scale_slope = image.stated("PhilipsScaleSlope")
    if not all(isinstance(slope, int | float) and slope > 0 for slope in (rescale_slope, scale_slope)):
        return None
    return 1.0 if image.stated("UsePhilipsFloatNotDisplayScaling") else float(rescale_slope * scale_slope)


def relative_scales(images: Sequence[FrameParameters]) -> list[float]:
    """Find what to divide each image by, to have it on the scale of the first. It is 1 unless all of them say."""
    scales = [scale for scale in map(philips_scale, images) if scale]
    if len(scales) < len(images):
        return [1.0] * len(images)
    return [scale / scales[0] for scale in scales]


def b1_unit(b1_map: FrameParameters, in_tissue: Array) -> float:
    """Find what a B1 map reads at the nominal flip angle, from its values in tissue, unless it is given as its gain.

    Raises `UserError` if the map then is not plausible.
    """
    name = b1_map.volume.name
    remedy = f"give what it reads at the nominal angle as its gain, or give it use=no, {WHERE}"
    known = in_tissue[in_tissue > 0]
    if not known.size:
        raise UserError(f"The B1 map {name} has no value above 0 in the tissue: give it use=no {WHERE}.")
    given = b1_map.values.get("gain")
    if not given and any(unit in str(b1_map.stated("Units")).lower() for unit in _ANGLE_UNITS):
        raise UserError(f"The B1 map {name} holds angles, and not ratios or percentages: {remedy}.")
    median = float(np.median(known))
    lowest, highest = _PLAUSIBLE_B1
    for unit in [given] if given else _B1_UNITS:
        if lowest <= median / unit <= highest:
            return unit
    expected = f"far from its gain of {given:g}" if given else "neither a ratio near 1 nor a percentage near 100"
    raise UserError(f"The B1 map {name} reads about {median:.3g} in tissue, which is {expected}: {remedy}.")
