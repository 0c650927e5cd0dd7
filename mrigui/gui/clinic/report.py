"""A result on one PDF page. Every text in it is escaped, since much comes from headers and model files."""

import html
from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
from PySide6.QtCore import QBuffer, QMarginsF, QUrl
from PySide6.QtGui import (
    QAbstractTextDocumentLayout,
    QColor,
    QFont,
    QImage,
    QPageLayout,
    QPageSize,
    QPainter,
    QPalette,
    QPdfWriter,
    QTextDocument,
)

from mrigui import __version__
from mrigui.engine.settings import as_text
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Study
from mrigui.scans.measures.structures import structures

_WIDTH, _TALLEST_PICTURE = 720, 340
_MOST_ROWS, _LONGEST_TEXT = 40, 600
# Their values name scans and files, which are often named after the patient.
_NAMING_SETTINGS = ("channels", "parameters", "parameters_file", "style")


def _text(value: object) -> str:
    text = str(value)
    return html.escape(text[:_LONGEST_TEXT] + "…" * (len(text) > _LONGEST_TEXT))


def _facts(facts: dict[str, object]) -> str:
    rows = (
        f"<tr><td width='110'><b>{name}</b></td><td>{_text(value)}</td></tr>" for name, value in facts.items() if value
    )
    return f"<table cellpadding='2' width='100%'>{''.join(rows)}</table>"


def _table(rows: Sequence[Iterable[object]]) -> str:
    lines = (
        "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row)
        for tag, row in zip(("th", *["td"] * _MOST_ROWS), rows, strict=False)
    )
    more = f"<p>and {len(rows) - 1 - _MOST_ROWS} more, which Save CSV has.</p>" * (len(rows) > _MOST_ROWS + 1)
    rows_text = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table border='1' cellpadding='3' style='border-collapse: collapse'>{rows_text}</table>{more}"


def _measurements(study: Study, layer: Layer) -> Sequence[Iterable[object]]:
    labels = layer if layer.is_labels else study.editable
    if not labels:
        return []
    if layer.maps:
        return layer.maps.table(labels.volume)
    sizes = [
        (each.name, f"{each.millilitres:.2f}" if np.isfinite(each.millilitres) else "spacing unknown")
        for each in structures(labels.volume)
    ]
    return [("Structure", "mL"), *sizes]


def _page(study: Study, layer: Layer, picture: QImage, anonymous: bool) -> str:
    scan, record, patient = (layer.source or layer).volume, layer.provenance, study.case.patient
    named: dict[str, object] = {
        "Patient": patient.name,
        "Patient ID": patient.id,
        "Study date": scan.study_date,
        "Scan": scan.name,
    }
    settings = {
        key: value for key, value in record.get("Settings", {}).items() if not (anonymous and key in _NAMING_SETTINGS)
    }
    method: dict[str, object] = {
        "Model": record.get("Model"),
        "SHA-256": record.get("ModelSHA256"),
        "Limits": record.get("ModelLimits"),
        "Settings": "; ".join(f"{key} = {as_text(value)}" for key, value in settings.items()),
        "Notes": " ".join(layer.volume.notes) if layer.source else "",
        "Edits": "The labels were changed with the brush." if layer.edits.done else "",
    }
    name = layer.volume.name if layer.source or not anonymous else "scan"
    result = f"{name} ({layer.volume.origin}), {layer.volume.describe()}"
    width, rows = min(_WIDTH - 8, _TALLEST_PICTURE * picture.width() // picture.height()), _measurements(study, layer)
    return (
        "<h2>mrigui report</h2><p>For research use only. This is not a medical device.</p>"
        + _facts(({"Patient": "left out"} if anonymous else named) | {"Result": result})
        + f"<p><img src='views' width='{width}'></p>"
        + (_table(rows) + "<p></p>" if rows else "")
        + _facts(method)
        + f"<p>Made on {date.today().isoformat()} with mrigui {__version__}.</p>"
    )


def report_pdf(study: Study, layer: Layer, picture: QImage, anonymous: bool) -> bytes:
    """A long table shrinks the page's content, and never starts a second page."""
    document, font, content = QTextDocument(), QFont(), QBuffer()
    font.setPixelSize(12)
    document.setDefaultFont(font)
    document.addResource(QTextDocument.ResourceType.ImageResource, QUrl("views"), picture)
    document.setHtml(_page(study, layer, picture, anonymous))
    document.setTextWidth(_WIDTH)
    content.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(content)
    writer.setPageLayout(
        QPageLayout(QPageSize(QPageSize.PageSizeId.A4), QPageLayout.Orientation.Portrait, QMarginsF(40, 40, 40, 40))
    )
    writer.setTitle("mrigui report")
    with QPainter(writer) as painter:
        scale = min(writer.width() / document.size().width(), writer.height() / document.size().height())
        painter.scale(scale, scale)
        context = QAbstractTextDocumentLayout.PaintContext()
        context.palette.setColor(QPalette.ColorRole.Text, QColor("black"))
        document.documentLayout().draw(painter, context)
    return bytes(content.data().data())
