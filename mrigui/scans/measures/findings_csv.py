"""The findings as the rows of `<stem>_volumes.csv`."""

from collections.abc import Sequence

from mrigui.scans.measures.finding import Finding, FindingKind, Pair, side_by_side
from mrigui.scans.measures.findings import DAMAGED_RECORD, INTRACRANIAL, Findings

COLUMNS = (
    *("structure", "label", "voxels", "mL"),  # scripts rely on these four being first
    *("left_mL", "right_mL", "asymmetry_percent", "intracranial_percent", "kind", "side", "place", "count"),
    *("longest_diameter_mm", "perpendicular_diameter_mm", "R_mm", "A_mm", "S_mm", "at_least_mL", "note", "warnings"),
)
_Cells = dict[str, object]


def csv_rows(findings: Findings, warnings: Sequence[str]) -> list[Sequence[object]]:
    """The heading, a row for each label, and then the regions, totals and lesions. What is unknown is left empty.

    Every row has the result's warnings, so that they stay with a number when the rows are filtered.
    """
    rows = []
    for group in (findings.structures, findings.regions, findings.totals):
        pairs = [entry for entry in side_by_side(group) if isinstance(entry, Pair)]
        of_pair = {finding: _pair_cells(pair) for pair in pairs for finding in (pair.left, pair.right)}
        rows += [_cells(findings, finding) | of_pair.get(finding, {}) for finding in group]
    if findings.intracranial_ml:
        size = _rounded(findings.intracranial_ml, 4)
        method = findings.facts.intracranial_method
        rows.append({"structure": INTRACRANIAL, "kind": FindingKind.TOTAL, "mL": size, "note": method})
    rows += [_cells(findings, finding) for finding in (*findings.lesion_totals, *findings.lesions)]
    all_warnings = [*warnings, DAMAGED_RECORD] if findings.facts.damaged else warnings
    for row in rows:
        row["warnings"] = " ".join(all_warnings)
    return [COLUMNS, *([row.get(column) for column in COLUMNS] for row in rows)]


def _cells(findings: Findings, finding: Finding) -> _Cells:
    cells: _Cells = {
        "structure": finding.name,
        "label": finding.values[0] if finding.kind is FindingKind.STRUCTURE else None,
        "voxels": finding.voxels if finding.is_whole else None,
        "mL": _rounded(finding.millilitres, 4),
        "intracranial_percent": _rounded(findings.share_of(finding), 4),
        "kind": finding.kind,
        "side": finding.side,
        "place": finding.place,
        "count": finding.count if finding.is_whole else None,
        "at_least_mL": _rounded(finding.at_least_ml, 4),
        "note": finding.why_no_volume,
    }
    if finding.diameters:
        cells["longest_diameter_mm"] = _rounded(finding.diameters.longest.length, 1)
        cells["perpendicular_diameter_mm"] = _rounded(finding.diameters.across.length, 1)
    if finding.position is not None and finding.kind is not FindingKind.LESIONS:
        cells |= dict(zip(("R_mm", "A_mm", "S_mm"), finding.position.round(1).tolist(), strict=True))
    return cells


def _pair_cells(pair: Pair) -> _Cells:
    return {
        "left_mL": _rounded(pair.left.millilitres, 4),
        "right_mL": _rounded(pair.right.millilitres, 4),
        "asymmetry_percent": _rounded(pair.asymmetry, 2),
    }


def _rounded(number: float | None, decimals: int) -> float | None:
    return None if number is None else round(number, decimals)
