"""A comparison as a table: in full for a spreadsheet, or as a paper prints it, in Markdown or LaTeX."""

import math
import re
from dataclasses import astuple, fields
from pathlib import Path

from mrigui.engine.task import Metric
from mrigui.errors import UserError
from mrigui.files import write_bytes, write_csv
from mrigui.workflow.papers.comparison import Comparison, Summary

TABLE_SUFFIXES = (".csv", ".md", ".tex")
FIGURE_SUFFIXES = (".svg", ".pdf")
CAPTION = (
    "Mean ± SD over the cases, the mean's 95% bootstrap interval, and the Wilcoxon signed-rank test against the first "
    "model, uncorrected."
)
_SMALLEST_P = 0.001
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}


def printed_rows(comparison: Comparison) -> list[list[str]]:
    """A heading, and a row of rounded figures for each score and model."""
    is_tested = len(comparison.evaluations) > 1
    rows = [["score", "model", "cases", "mean ± SD", "95% interval", "difference", "p"]]
    for summary in comparison.summaries:
        metric = comparison.task.metric(summary.metric)
        title = f"{metric.title} ({metric.unit})" if metric.unit else metric.title
        mean = " ± ".join(filter(None, (_rounded(summary.mean, metric), _rounded(summary.sd, metric))))
        interval = " to ".join(filter(None, (_rounded(summary.low, metric), _rounded(summary.high, metric))))
        difference = _rounded(summary.difference, metric, "+")
        rows.append([title, summary.model, str(summary.cases), mean, interval, difference, _p_text(summary.p)])
    return rows if is_tested else [row[:-2] for row in rows]


def _rounded(value: float, metric: Metric, sign: str = "") -> str:
    decimals = 2 if metric.unit else metric.digits
    return f"{value:{sign}.{decimals}f}" if math.isfinite(value) else ""


def _p_text(p: float) -> str:
    if not math.isfinite(p):
        return ""
    return f"< {_SMALLEST_P}" if p < _SMALLEST_P else f"{p:.3f}"


def write_table(comparison: Comparison, path: Path) -> None:
    """Write the table in the format of the file's suffix. Markdown and LaTeX carry the warnings too."""
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise UserError(f"{path} should end in {', '.join(TABLE_SUFFIXES)}.")
    if suffix == ".csv":
        rows = [list(map(_blank_if_undefined, astuple(summary))) for summary in comparison.summaries]
        write_csv(path, [[field.name for field in fields(Summary)], *rows])
        return
    as_text = _markdown if suffix == ".md" else _latex
    write_bytes(path, as_text(printed_rows(comparison), [CAPTION, *comparison.warnings]).encode(errors="replace"))


def _markdown(rows: list[list[str]], remarks: list[str]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

    heading, *body = ["| " + " | ".join(map(plain, row)) + " |" for row in rows]
    table = "\n".join([heading, "|---" * len(rows[0]) + "|", *body])
    return "\n\n".join([table, *map(plain, remarks)]) + "\n"


def _latex(rows: list[list[str]], remarks: list[str]) -> str:
    def plain(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    heading, *body = [" & ".join(map(plain, row)) + r" \\" for row in rows]
    columns = "ll" + "r" * (len(rows[0]) - 2)
    lines = [
        r"\begin{table}",
        rf"\caption{{{plain(' '.join(remarks))}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\hline", heading, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _blank_if_undefined(cell: object) -> object:
    return "" if isinstance(cell, float) and math.isnan(cell) else cell
