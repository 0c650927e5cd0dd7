"""Choosing, among the scans of one visit, the best for anatomy and a FLAIR for lesions."""

import math

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.content import content_of
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.volume import Content, Kind, Volume

_COST_IN_MM = {"T1": 0.0, "T1c": 0.7, "T2": 1.0, "FLAIR": 1.2, None: 1.5}
"""By how much thinner its slices must be for a contrast to show anatomy as well as T1."""
_UNLEARNT_COST_IN_MM = 20.0
_WHOLE_HEAD_MM = 110.0


def jobs_in(case: Case) -> list[Case]:
    """The case's one job: the scan for anatomy, and then the one for lesions if that is another."""
    images = [volume for volume in case.volumes if volume.kind is Kind.IMAGE]
    if not images:
        raise UserError(f"{case.volumes[0].name} is not a grey-scale scan, which labelling a brain needs.")
    scans = [image for image in images if image.frames == 1 and min(image.shape) > 1]
    if not scans:
        raise UserError(f"{images[0].name} is not one 3D scan ({images[0].describe()}), which labelling a brain needs.")
    anatomy = min(scans, key=_cost)
    flairs = [scan for scan in scans if contrast_of(scan) == "FLAIR" and content_of(scan) is Content.MAGNITUDE]
    lesions = min(flairs, key=_cost, default=anatomy)
    return [Case(case.name, (anatomy,) if lesions is anatomy else (anatomy, lesions))]


def _cost(scan: Volume) -> tuple[bool, bool, float, float]:
    """Lower is better: a magnitude image, then one that can hold a whole brain, then thin slices and good contrast."""
    is_slab = (scan.spacing * scan.shape).min() < _WHOLE_HEAD_MM
    thickness = max(float(scan.spacing.max()), 1.0)
    for_contrast = _COST_IN_MM.get(contrast_of(scan), _UNLEARNT_COST_IN_MM)
    return content_of(scan) is not Content.MAGNITUDE, is_slab, thickness + for_contrast, math.prod(scan.spacing)
