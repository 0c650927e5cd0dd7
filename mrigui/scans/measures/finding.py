"""One measured thing in a table of findings, and a left and a right one side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from mrigui.scans.measures.diameters import Diameters
from mrigui.scans.measures.lesions import Place
from mrigui.scans.measures.sides import Side, split_side
from mrigui.scans.voxels import Array

CUT_OFF = "cut off"
SPACING_UNKNOWN = "spacing unknown"


class FindingKind(StrEnum):
    """What a finding is of."""

    STRUCTURE = "structure"
    REGION = "region"
    TOTAL = "total"
    LESIONS = "lesions"
    """All the lesions, or those in one place."""
    LESION = "lesion"
    NOT_GIVEN = "not given"
    """A label or a region that the model left out, for want of a contrast."""


@dataclass(frozen=True, eq=False)
class Finding:
    """A structure, a lesion, or several of them together."""

    kind: FindingKind
    name: str
    values: tuple[int, ...]
    """The labels that it is made of."""
    voxels: int
    scanned_ml: float
    """The volume of its voxels, which need not be its own. NaN where the file gives no voxel size."""
    cut_off: bool = False
    unavailable: str = ""
    """Why it could not be outlined, if it could not."""
    side: Side | None = None
    place: Place | None = None
    count: int | None = None
    """How many lesions it holds."""
    position: Array | None = None
    """For a lesion or a region: a point inside it, in RAS millimetres."""
    diameters: Diameters | None = None

    @property
    def is_whole(self) -> bool:
        """Whether its voxels are all of it."""
        return not (self.cut_off or self.unavailable)

    @property
    def why_no_volume(self) -> str:
        """Why it has no plain volume, or nothing."""
        if not self.is_whole:
            return self.unavailable or CUT_OFF
        return "" if np.isfinite(self.scanned_ml) else SPACING_UNKNOWN

    @property
    def millilitres(self) -> float | None:
        """Its volume, if that is known."""
        return None if self.why_no_volume else self.scanned_ml

    @property
    def at_least_ml(self) -> float | None:
        """The volume of the part that was scanned, if it is cut off."""
        return self.scanned_ml if self.cut_off and not self.unavailable and np.isfinite(self.scanned_ml) else None


def summed(kind: FindingKind, name: str, parts: Sequence[Finding]) -> Finding:
    """Several findings as one, which is whole only if all of them are."""
    return Finding(
        kind,
        name,
        values=tuple(value for part in parts for value in part.values),
        voxels=sum(part.voxels for part in parts),
        scanned_ml=sum(part.scanned_ml for part in parts),
        cut_off=any(part.cut_off for part in parts),
        unavailable=next((part.unavailable for part in parts if part.unavailable), ""),
    )


@dataclass(frozen=True)
class Pair:
    """The left and the right one of a structure."""

    left: Finding
    right: Finding

    @property
    def both(self) -> Finding:
        """The two together, under their name without a side."""
        return summed(self.left.kind, split_side(self.left.name).rest, [self.left, self.right])

    @property
    def asymmetry(self) -> float | None:
        """Left minus right, as a percentage of their mean: 200 (L − R) / (L + R). Both must be whole."""
        both = self.both
        if not (both.is_whole and both.voxels):
            return None
        return 200 * (self.left.voxels - self.right.voxels) / both.voxels


def side_by_side(findings: Sequence[Finding]) -> list[Finding | Pair]:
    """Pair the findings whose names differ only in their side. A pair stands where the first of the two stood."""
    by_name: dict[str, dict[Side, Finding]] = {}
    for finding in findings:
        side, rest = split_side(finding.name)
        if side:
            by_name.setdefault(rest.casefold(), {}).setdefault(side, finding)
    pairs = [Pair(sides[Side.LEFT], sides[Side.RIGHT]) for sides in by_name.values() if len(sides) == 2]
    pair_of = {finding: pair for pair in pairs for finding in (pair.left, pair.right)}
    entries: list[Finding | Pair] = [pair_of.get(finding, finding) for finding in findings]
    return list(dict.fromkeys(entries))
