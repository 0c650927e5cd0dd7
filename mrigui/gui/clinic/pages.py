"""Rich text on A4 pages, as a PDF or as pictures for a preview. Both are drawn by the same code."""

from collections.abc import Mapping

from PySide6.QtCore import QBuffer, QMarginsF, QRectF, QSizeF, Qt, QUrl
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
    QTextBlock,
    QTextCursor,
    QTextDocument,
    QTextFormat,
)

_PAGE = QSizeF(794, 1123)
"""A4, in pixels of 1/96 inch."""
_BODY = QRectF(50, 46, _PAGE.width() - 100, _PAGE.height() - 112)
_FOOTER = QRectF(_BODY.left(), _BODY.bottom() + 12, _BODY.width(), 20)
_PAGE_NUMBER_WIDTH = 110
_ROOM_UNDER_HEADING = 70
_ROOM_FOR_CAPTION = 60
_STYLE = """
h3 { margin-top: 16px; margin-bottom: 2px }
h4 { margin-top: 10px; margin-bottom: 0 }
p { margin: 4px 0 }
"""
WIDTH = int(_BODY.width())


class Pages:
    """A document that is broken into pages, each with a footer and its number."""

    def __init__(self, html: str, pictures: Mapping[str, QImage], footer: str) -> None:
        self._footer = " ".join(footer.split())
        self._font = QFont()
        self._font.setPixelSize(12)
        self._document = QTextDocument()
        self._document.setDefaultFont(self._font)
        self._document.setDefaultStyleSheet(_STYLE)
        self._document.setDocumentMargin(0)
        self._document.setHtml(html)
        for name, picture in pictures.items():
            self._document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), picture)
        self._document.setPageSize(_BODY.size())
        self._keep_together()

    def _keep_together(self) -> None:
        """Start a new page where a heading would be left at the foot of one, or a picture parted from its caption."""
        layout = self._document.documentLayout()
        before = QTextFormat.PageBreakFlag.PageBreak_AlwaysBefore
        block = self._document.begin()
        while block.isValid():
            if needed := self._room_needed_by(block):
                room = _BODY.height() - layout.blockBoundingRect(block).top() % _BODY.height()
                cursor = QTextCursor(block)
                table = cursor.currentTable()
                if room < needed and table:
                    table_format = table.format()
                    table_format.setPageBreakPolicy(before)
                    table.setFormat(table_format)
                elif room < needed:
                    block_format = block.blockFormat()
                    block_format.setPageBreakPolicy(before)
                    cursor.setBlockFormat(block_format)
            block = block.next()

    def _room_needed_by(self, block: QTextBlock) -> float:
        """How much of the page must be left below the top of a heading or a picture. Other text needs none."""
        if block.blockFormat().headingLevel():
            following = block.next()
            return _ROOM_UNDER_HEADING + (self._room_needed_by(following) if following.isValid() else 0)
        first = QTextCursor(block).charFormat()
        return first.toImageFormat().height() + _ROOM_FOR_CAPTION if first.isImageFormat() else 0

    def __len__(self) -> int:
        return self._document.pageCount()

    def pdf(self) -> bytes:
        content = QBuffer()
        content.open(QBuffer.OpenModeFlag.WriteOnly)
        writer = QPdfWriter(content)
        a4 = QPageSize(QPageSize.PageSizeId.A4)
        writer.setPageLayout(QPageLayout(a4, QPageLayout.Orientation.Portrait, QMarginsF()))
        writer.setTitle("mrigui report")
        with QPainter(writer) as painter:
            for number in range(len(self)):
                if number:
                    writer.newPage()
                self._draw(painter, number, writer.width())
        return bytes(content.data().data())

    def picture(self, number: int, width: int) -> QImage:
        """One page, counted from 0, so many pixels wide."""
        picture = QImage(width, round(width * _PAGE.height() / _PAGE.width()), QImage.Format.Format_RGB32)
        picture.fill(QColor("white"))
        with QPainter(picture) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            self._draw(painter, number, width)
        return picture

    def _draw(self, painter: QPainter, number: int, width: int) -> None:
        painter.save()
        painter.scale(width / _PAGE.width(), width / _PAGE.width())
        painter.setFont(self._font)
        painter.setPen(QColor("#555"))
        room = int(_FOOTER.width()) - _PAGE_NUMBER_WIDTH
        footer = painter.fontMetrics().elidedText(self._footer, Qt.TextElideMode.ElideMiddle, room)
        painter.drawText(_FOOTER, Qt.AlignmentFlag.AlignLeft, footer)
        painter.drawText(_FOOTER, Qt.AlignmentFlag.AlignRight, f"Page {number + 1} of {len(self)}")

        context = QAbstractTextDocumentLayout.PaintContext()
        context.palette.setColor(QPalette.ColorRole.Text, QColor("black"))
        context.clip = QRectF(-1, number * _BODY.height(), _BODY.width() + 2, _BODY.height())
        painter.translate(_BODY.left(), _BODY.top() - context.clip.top())
        painter.setClipRect(context.clip)
        self._document.documentLayout().draw(painter, context)
        painter.restore()
