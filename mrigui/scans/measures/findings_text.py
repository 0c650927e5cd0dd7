"""The findings in words and rounded numbers, as the window and the report both show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mrigui.scans.measures.diameters import Diameters, Line
from mrigui.scans.measures.finding import Finding, FindingKind, Pair, side_by_side
from mrigui.scans.measures.findings import DAMAGED_RECORD, INTRACRANIAL, Findings
from mrigui.scans.measures.sides import Side
from mrigui.scans.measures.then_and_now import Course, courses_of

_NOT_GIVEN = "–"
_INDENT = 3 * "\N{NO-BREAK SPACE}"
_ASYMMETRY = "Asymmetry (%Asym) is left minus right, in percent of their mean."
_RESCAN = "Another scan of the same day can differ by several percent, and by more in small structures and lesions."
_AT_LEAST = "≥ means cut off: only the scanned part is counted."


class Cells(NamedTuple):
    """The texts of one row, or the titles of the columns."""

    name: str
    millilitres: str = ""
    left: str = ""
    right: str = ""
    asymmetry: str = ""
    share: str = ""
    then: str = ""
    change: str = ""


TITLES = Cells("Structure", "mL", "Left", "Right", "%Asym", "%ICV", "Then", "Change")


@dataclass(frozen=True)
class Row:
    """One row of the table, with what it stands for."""

    cells: Cells
    finding: Finding | None = None
    pair: Pair | None = None
    diameter: Line | None = None
    is_sentence: bool = False
    """Whether its name is all that it has, and takes the whole width."""
    detail: str = ""
    """More about it, for where there is room."""


@dataclass(frozen=True)
class TextTable:
    """The rows of the findings, in their three parts, and the sentences that explain them."""

    summary: Sequence[Row] = ()
    """Regions and totals."""
    structures: Sequence[Row] = ()
    lesions: Sequence[Row] = ()
    cautions: Sequence[str] = ()
    """What must be read with the numbers."""
    legend: Sequence[str] = ()
    """What the columns mean."""
    titles: Cells = TITLES

    @property
    def used_columns(self) -> list[int]:
        """The places among `Cells` of the name, the volume, and any other column that is not empty."""
        rows = [*self.summary, *self.structures]
        return [column for column in range(len(TITLES)) if column < 2 or any(row.cells[column] for row in rows)]


def text_table(findings: Findings) -> TextTable:
    """Put the findings into words."""
    summary = [row for region in findings.regions for row in _region_rows(findings, region)]
    summary += _rows(findings, findings.totals)
    if findings.intracranial_ml:
        cells = Cells(f"{INTRACRANIAL} (ICV)", _number(findings.intracranial_ml))
        summary.append(Row(cells, detail=findings.facts.intracranial_method))
    summary += _lesion_total_rows(findings)
    structures = _rows(findings, findings.structures)
    lesions = [
        _lesion_row(f"{lesion.name}:" if findings.facts.lesion_labels else f"{number}.", lesion)
        for number, lesion in enumerate(findings.lesions, 1)
    ]
    rows = [*summary, *structures, *lesions]
    return TextTable(summary, structures, lesions, _cautions(findings, rows), _legend(findings, rows))


def compared_table(now: Findings, then: Findings) -> TextTable:
    """Put the findings of two visits into words. Each side has a row of its own."""
    summary: list[Row] = []
    structures: list[Row] = []
    for course in courses_of(now, then):
        rows = structures if course.now.kind is FindingKind.STRUCTURE else summary
        rows += _course_rows(course)
    own = text_table(now)
    cautions = list(dict.fromkeys([*own.cautions, *text_table(then).cautions]))
    return TextTable(summary, structures, own.lesions, cautions, [_RESCAN], TITLES._replace(millilitres="Now, mL"))


def _course_rows(course: Course) -> list[Row]:
    now = course.now
    then = course.then
    name = now.name if now.kind is not FindingKind.REGION else with_side(now.name, now.side)
    if course.change_percent is not None:
        change = f"{course.change_percent:+z.0f}%"
    else:
        change = f"+{_number(course.change_ml)}" if course.change_ml else _NOT_GIVEN
    cells = Cells(name, _size(now), then=_size(then) if then else _NOT_GIVEN, change=change)
    detail = "" if course.change_ml is None else f"{course.change_ml:+z.2f} mL"
    rows = _with_reason(Row(cells, now, detail=now.why_no_volume or detail))
    if now.diameters:
        was = f", then {_diameters_text(then.diameters)}" if then and then.diameters else ""
        rows.append(_sentence(f"{_diameters_text(now.diameters)}{was}", now, now.diameters.longest))
    return rows


def _diameters_text(diameters: Diameters) -> str:
    return f"{diameters.longest.length:.0f} × {diameters.across.length:.0f} mm"


def single_row(findings: Findings, finding: Finding, name: str = "") -> Row:
    """The row of one finding, under its own name unless it is given another."""
    own_name = finding.name if finding.count is None else f"{finding.name} ({finding.count})"
    cells = Cells(name or own_name, _size(finding), share=_share(findings, finding))
    return Row(cells, finding, detail=finding.why_no_volume)


def _rows(findings: Findings, group: Sequence[Finding]) -> list[Row]:
    rows = []
    for entry in side_by_side(group):
        row = _pair_row(findings, entry) if isinstance(entry, Pair) else single_row(findings, entry)
        rows += _with_reason(row)
    return rows


def _with_reason(row: Row) -> list[Row]:
    """A row and, if the scans did not allow its volume, another that says why."""
    reason = row.finding.unavailable if row.finding else ""
    return [row, _sentence(reason)] if reason else [row]


def _sentence(text: str, finding: Finding | None = None, diameter: Line | None = None) -> Row:
    return Row(Cells(_INDENT + text), finding, diameter=diameter, is_sentence=True)


def _pair_row(findings: Findings, pair: Pair) -> Row:
    both = pair.both
    asymmetry = _NOT_GIVEN if pair.asymmetry is None else f"{pair.asymmetry:+z.1f}"
    cells = Cells(both.name, _size(both), _size(pair.left), _size(pair.right), asymmetry, _share(findings, both))
    return Row(cells, both, pair, detail=both.why_no_volume)


def _region_rows(findings: Findings, region: Finding) -> list[Row]:
    rows = _with_reason(single_row(findings, region, with_side(region.name, region.side)))
    if region.diameters:
        longest, across = region.diameters
        rows.append(_sentence(f"longest axial diameter {longest.length:.1f} mm", region, longest))
        rows.append(_sentence(f"perpendicular to it {across.length:.1f} mm", region, across))
    return rows


def _lesion_total_rows(findings: Findings) -> list[Row]:
    """All the lesions, and each place that has any."""
    rows = []
    for total in findings.lesion_totals:
        if total.count is None:
            rows += _with_reason(single_row(findings, total))
        elif not total.place:
            rows.append(single_row(findings, total))
        elif total.count:
            rows.append(single_row(findings, total, f"{_INDENT}{total.count} {total.place}"))
    return rows


def _lesion_row(title: str, lesion: Finding) -> Row:
    assert lesion.position is not None
    size = f"{_size(lesion)} mL" if lesion.millilitres or lesion.at_least_ml else f"{lesion.voxels} voxels"
    place = f", {lesion.place}" if lesion.place else ""
    name = with_side(f"{title} {size}{place}", lesion.side)
    position = "R {:z.0f}, A {:z.0f}, S {:z.0f} mm".format(*lesion.position)
    return Row(Cells(name), lesion, is_sentence=True, detail=position)


def with_side(text: str, side: Side | None) -> str:
    """A text with the side after it, if that is known."""
    if side is Side.BOTH:
        return f"{text}, both sides"
    return f"{text}, {side}" if side else text


def _size(finding: Finding) -> str:
    if finding.millilitres is not None:
        return _number(finding.millilitres)
    if finding.at_least_ml:
        return f"≥{_number(finding.at_least_ml)}"
    return _NOT_GIVEN if finding.unavailable else finding.why_no_volume


def _share(findings: Findings, finding: Finding) -> str:
    share = findings.share_of(finding)
    if share is None:
        return _NOT_GIVEN if findings.intracranial_ml else ""
    return _number(share)


def _number(value: float) -> str:
    """A volume or a share with about three figures. One that is not zero never reads as zero."""
    if 0 < value < 0.005:
        return f"{value:.1g}"
    decimals = 2 if value < 10 else 1 if value < 100 else 0
    return f"{value:.{decimals}f}"


def _cautions(findings: Findings, rows: Sequence[Row]) -> list[str]:
    cautions = [DAMAGED_RECORD] if findings.facts.damaged else []
    if any(row.finding and row.finding.at_least_ml for row in rows):
        cautions.append(_AT_LEAST)
    return cautions


def _legend(findings: Findings, rows: Sequence[Row]) -> list[str]:
    legend = [_ASYMMETRY] if any(row.pair for row in rows) else []
    if findings.intracranial_ml:
        method = findings.facts.intracranial_method
        legend.append(f"ICV is the intracranial volume{f', {method}' if method else ''}.")
    return legend
