"""The tables of a report, as HTML. Every text in them is escaped, since much comes from headers and model files."""

import html
from collections.abc import Iterable, Mapping, Sequence

from mrigui.scans.labels import label_colour
from mrigui.scans.measures.finding import FindingKind
from mrigui.scans.measures.findings import Findings
from mrigui.scans.measures.findings_text import TITLES, Row, text_table

_MOST_ROWS = 40
_MOST_LESIONS = 15
# Qt would otherwise narrow the columns beside the lesions, and break numbers across lines.
_NAME_WIDTH = 190
_NUMBER_WIDTH = 56
_LESIONS_WIDTH = 216
_LONGEST_TEXT = 600
_GRID = "border='1' cellpadding='3' style='border-collapse: collapse'"


def escaped(value: object) -> str:
    """Any value as HTML text, cut short if it is very long."""
    text = str(value)
    return html.escape(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")


def table_html(table: Sequence[Iterable[object]]) -> str:
    """A heading and its rows, as far as those fit on the page."""
    heading, *rows = table
    lines = [_row_html(heading, "th"), *(_row_html(row, "td") for row in rows[:_MOST_ROWS])]
    return f"<table {_GRID}>{''.join(lines)}</table>{_left_out(len(rows) - _MOST_ROWS)}<p></p>"


def findings_html(findings: Findings, names: Mapping[int, str]) -> str:
    """The findings of a label map with these names: its structures, and its largest lesions beside them."""
    table = text_table(findings)
    columns = table.used_columns
    rows = [*table.summary, *table.structures]
    lines = [_row_html((TITLES[column] for column in columns), "th")]
    lines += [_finding_html(row, columns, names) for row in rows[:_MOST_ROWS]]
    volumes = f"<table {_GRID}>{''.join(lines)}</table>{_left_out(len(rows) - _MOST_ROWS)}"
    if table.lesions:
        lesions = _lesions_html(table.lesions)
        volumes = f"<table width='100%'><tr><td>{volumes}</td><td width='{_LESIONS_WIDTH}'>{lesions}</td></tr></table>"
    return f"{volumes}<p>{escaped(' '.join([*table.cautions, *table.legend]))}</p>"


def _lesions_html(lesions: Sequence[Row]) -> str:
    lines = [_row_html(["Lesions, the largest first"], "th")]
    for row in lesions[:_MOST_LESIONS]:
        lines.append(f"<tr><td>{escaped(row.cells.name)}<br><small>{escaped(row.detail)}</small></td></tr>")
    return f"<table width='100%' {_GRID}>{''.join(lines)}</table>{_left_out(len(lesions) - _MOST_LESIONS)}"


def _finding_html(row: Row, columns: Sequence[int], names: Mapping[int, str]) -> str:
    name = escaped(row.cells.name)
    if row.is_sentence:
        return f"<tr><td colspan='{len(columns)}'>{name}</td></tr>"
    if row.finding and row.finding.kind is FindingKind.STRUCTURE:
        colours = dict.fromkeys(label_colour(value, names) for value in row.finding.values)
        name = f"{''.join(map(_swatch_html, colours))} {name}"
    numbers = "".join(
        f"<td width='{_NUMBER_WIDTH}' align='right'>{escaped(row.cells[column])}</td>" for column in columns[1:]
    )
    return f"<tr><td width='{_NAME_WIDTH}'>{name}</td>{numbers}</tr>"


def _swatch_html(colour: tuple[int, int, int]) -> str:
    return f"<span style='background-color: rgb{colour}'>&nbsp;&nbsp;&nbsp;</span>"


def _row_html(cells: Iterable[object], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escaped(cell)}</{tag}>" for cell in cells) + "</tr>"


def _left_out(rows: int) -> str:
    return f"<p>and {rows} more, which Save CSV has.</p>" if rows > 0 else ""
