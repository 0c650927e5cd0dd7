"""The findings of two visits side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from mrigui.scans.measures.finding import Finding, FindingKind, Pair, side_by_side
from mrigui.scans.measures.findings import Findings

COLUMNS = ("structure", "kind", "then", "now", "then_mL", "now_mL", "change_mL", "change_percent", "note", "warnings")


@dataclass(frozen=True)
class Course:
    """One structure, region or total at the later visit, and at the earlier one if it was measured there."""

    now: Finding
    then: Finding | None

    @property
    def change_ml(self) -> float | None:
        """Now minus then. It is unknown unless both are whole."""
        if self.now.millilitres is None or not self.then or self.then.millilitres is None:
            return None
        return self.now.millilitres - self.then.millilitres

    @property
    def change_percent(self) -> float | None:
        """The change as a share of the earlier volume, if there was any."""
        if self.change_ml is None or not (self.then and self.then.millilitres):
            return None
        return 100 * self.change_ml / self.then.millilitres


def courses_of(now: Findings, then: Findings) -> list[Course]:
    """The regions and totals, and then the structures. A structure goes by its label, since it may be renamed."""
    earlier = {_key(finding): finding for finding in _compared(then)}
    return [Course(finding, earlier.get(_key(finding))) for finding in _compared(now)]


def _compared(findings: Findings) -> list[Finding]:
    structures: list[Finding] = []
    for entry in side_by_side(findings.structures):
        structures += [entry.left, entry.right] if isinstance(entry, Pair) else [entry]
    return [*findings.regions, *findings.totals, *findings.lesion_totals[:1], *structures]


def _key(finding: Finding) -> tuple[object, ...]:
    return finding.kind, finding.values if finding.kind is FindingKind.STRUCTURE else finding.name


def course_rows(courses: Sequence[Course], visits: tuple[str, str], warnings: Sequence[str]) -> list[Sequence[object]]:
    """The rows under `COLUMNS`, for the visits with these titles, the earlier first."""
    rows: list[Sequence[object]] = []
    for course in courses:
        then = course.then
        numbers = (then.millilitres if then else None, course.now.millilitres, course.change_ml, course.change_percent)
        note = course.now.why_no_volume or (then.why_no_volume if then else "not measured at the earlier visit")
        rounded = [None if number is None else round(number, 4) for number in numbers]
        rows.append([course.now.name, course.now.kind, *visits, *rounded, note, " ".join(warnings)])
    return rows
