"""Deciding whether a model segments all of a scan, or a box in it."""

import numpy as np

from mrigui.scans.volume import Volume
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.settings import SegmentInference

_FAR_LARGER = 20
"""A scan with over this many times the volume of the training scans gets a box."""


def takes_box(scan: Volume, inputs: Inputs, settings: SegmentInference) -> bool:
    """Whether only a box of the scan is segmented, because the settings ask for one or the scan is too large."""
    if settings.region == "whole":
        return False
    if settings.region == "box" or settings.centre or settings.box:
        return True
    scan_size = scan.spacing * scan.shape
    return inputs.extent is not None and bool(np.prod(scan_size) > _FAR_LARGER * np.prod(inputs.extent))
