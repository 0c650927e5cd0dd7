"""Choosing the two scans to compare: the latest visit's, and one of the same contrast from the visit before."""

import re

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.content import content_of
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.visits import distinct_visits
from mrigui.scans.volume import Content, Kind, Volume

LATER = "later"
EARLIER = "earlier"
_BEST_FIRST = ("FLAIR", "T2", "PD", "T1c", "T1", None)
_WHOLE_HEAD_MM = 80.0


def suggested(case: Case) -> dict[str, Volume | None]:
    """The later and the earlier scan, if it is plain which they are."""
    try:
        later, earlier = _by_visits(case)
    except UserError:
        return {LATER: None, EARLIER: None}
    return {LATER: later, EARLIER: earlier}


def job_in(case: Case, assignment: str | None) -> Case:
    """The later scan and then the earlier one. What the setting `channels` names overrides the automatic choice."""
    chosen = suggested(case) | _named(case, assignment or "")
    later = chosen[LATER]
    earlier = chosen[EARLIER]
    if not (later and earlier):
        return Case(case.name, _by_visits(case))  # which says why not
    if later is earlier:
        raise UserError(f"{later.name} cannot be both the later scan and the earlier one.")
    return Case(case.name, (later, earlier))


def _can_be_compared(scan: Volume) -> bool:
    is_one_image = scan.kind is Kind.IMAGE and scan.frames == 1 and min(scan.shape) > 1
    return is_one_image and content_of(scan) is Content.MAGNITUDE


def _by_visits(case: Case) -> tuple[Volume, Volume]:
    visits = distinct_visits(scan.visit for scan in case.volumes)
    if not visits and len(case.volumes) > 1:
        raise UserError(
            "The scans do not say when they were made. Put them in folders named ses-1 and ses-2, or name the later "
            "and the earlier one in the setting channels."
        )
    if len(visits) < 2:
        raise UserError("There is only one visit, and a comparison needs an earlier one of the same patient.")
    scans = [scan for scan in case.volumes if scan.visit and _can_be_compared(scan)]
    latest = [scan for scan in scans if scan.visit.may_be(visits[0])]
    pairs = [
        (later, earlier)
        for later in latest
        for earlier in scans
        if earlier not in latest and contrast_of(later) == contrast_of(earlier) and contrast_of(later) in _BEST_FIRST
    ]
    if not pairs:
        raise UserError(f"No 3D scan of {visits[0].title} has an earlier one of the same contrast to compare it with.")

    def cost(pair: tuple[Volume, Volume]) -> tuple[bool, int, int, float]:
        """Lower is better: a whole head, then the contrast, then the nearest visit, then thin slices."""
        has_slab = any((scan.spacing * scan.shape).min() < _WHOLE_HEAD_MM for scan in pair)
        age = next(age for age, visit in enumerate(visits) if visit.may_be(pair[1].visit))
        return has_slab, _BEST_FIRST.index(contrast_of(pair[0])), age, sum(scan.spacing.max() for scan in pair)

    return min(pairs, key=cost)


def _named(case: Case, assignment: str) -> dict[str, Volume]:
    """The scans that the setting `channels` names."""
    before, *parts = re.split(rf"(?:^|,)\s*({LATER}|{EARLIER})\s*=", assignment)
    if before.strip():
        raise UserError(f"Setting channels should read {LATER}=name, {EARLIER}=name.")
    named = {}
    for channel, name in zip(parts[::2], map(str.strip, parts[1::2]), strict=True):
        scans = [scan for scan in case.volumes if scan.name == name]
        if len(scans) != 1:
            names = ", ".join(scan.name for scan in case.volumes)
            raise UserError(f"Setting channels names {name}, which is not just one of the scans: they are {names}.")
        if not _can_be_compared(scans[0]):
            raise UserError(f"{name} is not one 3D magnitude image, which a comparison needs.")
        named[channel] = scans[0]
    return named
