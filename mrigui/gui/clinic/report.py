"""A result on one PDF page. Every text in it is escaped, since much comes from headers and model files."""

import html
from datetime import date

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
from mrigui.gui.clinic.anonymous import without_details
from mrigui.gui.clinic.report_tables import escaped, findings_html, table_html
from mrigui.scans.measures.findings import findings_of
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient

_WIDTH = 720
_TALLEST_PICTURE = 340
_PICTURE_NAME = "views"


def _facts_html(facts: dict[str, object]) -> str:
    """Names and their values, leaving out those that have none."""
    rows = [
        f"<tr><td width='110'><b>{name}</b></td><td>{escaped(value)}</td></tr>"
        for name, value in facts.items()
        if value
    ]
    return f"<table cellpadding='2' width='100%'>{''.join(rows)}</table>"


def _measurements_html(patient: OpenPatient, item: Item) -> str:
    """The table for the labels on show: the values of parameter maps in them, or else their findings."""
    labels = item if item.is_labels else patient.editable
    if not labels:
        return ""
    if item.maps:
        return table_html(item.maps.table(labels.volume))
    return findings_html(findings_of(labels.volume, labels.found), labels.volume.labels)


def _subject(patient: OpenPatient, item: Item, anonymous: bool) -> dict[str, object]:
    """Whose scan the report is about, and which result."""
    # A result's volume is named after its output. A scan's name often holds the patient's.
    name = "scan" if anonymous and item.is_scan else item.volume.name
    result = f"{name} ({item.volume.origin}), {item.volume.describe()}"
    if anonymous:
        return {"Patient": "left out", "Result": result}
    inputs = [patient.dated_name(patient.items[input_id]) for input_id in item.made_from]
    return {
        "Patient": patient.identity.name,
        "Patient ID": patient.identity.id,
        "Study date": patient.visits_text() if any(patient.visits_on_show) else "",
        "Made from": ", ".join(inputs),
        "Result": result,
    }


def _method(patient: OpenPatient, item: Item, anonymous: bool) -> dict[str, object]:
    """How the result was made."""
    facts: dict[str, object] = {}
    if provenance := item.provenance:
        settings = provenance.anonymous_settings if anonymous else provenance.settings
        facts = {
            "Model": provenance.model,
            "Run after": ", ".join(provenance.earlier_models),
            "SHA-256": provenance.model_sha256,
            "Limits": provenance.model_limits,
            "Settings": "; ".join(f"{name} = {as_text(value)}" for name, value in settings.items()),
        }
    notes = "" if item.is_scan else " ".join(item.volume.notes)
    facts["Notes"] = without_details(patient, notes) if anonymous else notes
    facts["Edits"] = "The labels were changed by hand." if item.edited else ""
    return facts


def _warnings_html(patient: OpenPatient, item: Item, anonymous: bool) -> str:
    """The warnings of the result and of all else in the picture. They are never cut short."""
    warnings = dict.fromkeys(warning for each in (item, *patient.drawn) for warning in each.warnings)
    texts = [without_details(patient, warning) if anonymous else warning for warning in warnings]
    return "".join(f"<p><b>Warning:</b> {html.escape(text)}</p>" for text in texts)


def _page_html(patient: OpenPatient, item: Item, picture: QImage, anonymous: bool) -> str:
    picture_width = min(_WIDTH - 8, _TALLEST_PICTURE * picture.width() // picture.height())
    parts = [
        "<h2>mrigui report</h2><p>For research use only. This is not a medical device.</p>",
        _facts_html(_subject(patient, item, anonymous)),
        _warnings_html(patient, item, anonymous),
        f"<p><img src='{_PICTURE_NAME}' width='{picture_width}'></p>",
        _measurements_html(patient, item),
        _facts_html(_method(patient, item, anonymous)),
        f"<p>Made on {date.today().isoformat()} with mrigui {__version__}.</p>",
    ]
    return "".join(parts)


def report_pdf(patient: OpenPatient, item: Item, picture: QImage, anonymous: bool) -> bytes:
    """The report on one item. A long table shrinks the page's content, and never starts a second page."""
    font = QFont()
    font.setPixelSize(12)
    document = QTextDocument()
    document.setDefaultFont(font)
    document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(_PICTURE_NAME), picture)
    document.setHtml(_page_html(patient, item, picture, anonymous))
    document.setTextWidth(_WIDTH)
    content = QBuffer()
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
