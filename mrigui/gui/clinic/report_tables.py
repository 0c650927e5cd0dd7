"""The tables of a report, as HTML. Every text in them is escaped, since much comes from headers and model files."""

import html
from collections.abc import Iterable, Sequence

from mrigui.scans.labels import label_colours
from mrigui.scans.measures.finding import FindingKind
from mrigui.scans.measures.findings_text import TITLES, Row, TextTable
from mrigui.scans.volume import Volume

_NAME_WIDTH = 250
_NUMBER_WIDTH = 72
_LONGEST_TEXT = 600
_GRID = "cellpadding='2' cellspacing='0' style='margin-top: 4px'"
_STRIPES = ("#ffffff", "#f2f4f6")
_HEADING_COLOUR = "#dde2e7"
_MILLILITRES = TITLES._fields.index("millilitres")
_THEN = TITLES._fields.index("then")


def escaped(value: object) -> str:
    """Any value as HTML text, cut short if it is very long."""
    text = str(value)
    return html.escape(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")


def paragraph(text: str, lead: str = "") -> str:
    """A text in full, with its line breaks, after a bold word or two."""
    bold = f"<b>{html.escape(lead)}</b> " if lead else ""
    return f"<p style='white-space: pre-wrap'>{bold}{html.escape(text)}</p>" if text else ""


def facts_html(facts: Iterable[tuple[str, object]]) -> str:
    """Names and their values, leaving out those that have none. A value is never cut short."""
    rows = [
        f"<tr><td width='18%'><b>{escaped(name)}</b></td><td>{html.escape(str(value))}</td></tr>"
        for name, value in facts
        if value
    ]
    return f"<table cellpadding='2' width='100%'>{''.join(rows)}</table>"


def table_html(table: Sequence[Iterable[object]]) -> str:
    """A heading and its rows."""
    heading, *rows = table
    titles = "".join(f"<th align='left'>{escaped(title)}</th>" for title in heading)
    return _grid(titles, ("".join(f"<td>{escaped(cell)}</td>" for cell in row) for row in rows), "width='100%'")


def volumes_html(table: TextTable, labels: Volume) -> str:
    """The totals and structures of a label map, and what explains them."""
    columns = table.used_columns
    if _THEN in columns:
        columns.remove(_THEN)
        columns.insert(columns.index(_MILLILITRES), _THEN)
    lines = [_finding_html(row, columns, labels) for row in (*table.summary, *table.structures)]
    explanation = escaped(" ".join([*table.cautions, *table.legend]))
    titles = f"<th align='left'>{table.titles.name}</th>"
    titles += "".join(f"<th align='right'>{escaped(table.titles[column])}</th>" for column in columns[1:])
    return _grid(titles, lines) + (f"<p><small>{explanation}</small></p>" if explanation else "")


def lesions_html(lesions: Sequence[Row]) -> str:
    """Each lesion with its position, or nothing if there is none."""
    rows = [(row.cells.name, row.detail) for row in lesions]
    return table_html([("Lesion", "Position"), *rows]) if rows else ""


def _grid(titles: str, lines: Iterable[str], width: str = "") -> str:
    """A striped table whose heading is repeated on each page, from the cells of that heading and of each line."""
    body = "".join(f"<tr bgcolor='{_STRIPES[number % 2]}'>{line}</tr>" for number, line in enumerate(lines))
    return f"<table {width} {_GRID}><thead><tr bgcolor='{_HEADING_COLOUR}'>{titles}</tr></thead>{body}</table>"


def _finding_html(row: Row, columns: Sequence[int], labels: Volume) -> str:
    name = escaped(row.cells.name)
    if row.is_sentence:
        return f"<td colspan='{len(columns)}'>{name}</td>"
    if row.finding and row.finding.kind is FindingKind.STRUCTURE:
        colours = dict.fromkeys(label_colours(labels, row.finding.values).values())
        name = f"{''.join(map(_swatch_html, colours))} {name}"
    numbers = "".join(
        f"<td width='{_NUMBER_WIDTH}' align='right'>{escaped(row.cells[column])}</td>" for column in columns[1:]
    )
    return f"<td width='{_NAME_WIDTH}'>{name}</td>{numbers}"


def _swatch_html(colour: tuple[int, int, int]) -> str:
    return f"<span style='background-color: rgb{colour}'>&nbsp;&nbsp;&nbsp;</span>"
