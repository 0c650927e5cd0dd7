"""A table of names, settings and scores, which sorts by any column."""

import math
from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractItemView, QTreeWidget, QTreeWidgetItem

from mrigui.workflow.sweeps.tables import Cell, SettingValue

_SIGNIFICANT_DIGITS = 4
_UNSORTED = -1
_PADDING = 12


class ScoreRow(QTreeWidgetItem):
    """One row, which knows its place before any sorting."""

    def __init__(self, cells: Sequence[Cell], place: int, stays_last: bool) -> None:
        super().__init__([_text_of(cell) for cell in cells])
        self.cells = cells
        self.place = place
        self.stays_last = stays_last

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        assert isinstance(other, ScoreRow)
        header = self.treeWidget().header()
        if self.stays_last or other.stays_last:
            return other.stays_last == (header.sortIndicatorOrder() == Qt.SortOrder.AscendingOrder)
        column = header.sortIndicatorSection()
        return _rank_of(self.cells[column]) < _rank_of(other.cells[column])


class ScoreTable(QTreeWidget):
    """Shows rows in their own order until a heading is clicked."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[ScoreRow] = []
        self.setHeaderLabels([""])
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.header().setStretchLastSection(False)
        self.header().setSectionsClickable(True)
        self.header().setSortIndicatorShown(True)
        self.header().setSortIndicator(_UNSORTED, Qt.SortOrder.AscendingOrder)
        self.header().sortIndicatorChanged.connect(self._sort)

    def show_rows(self, rows: Sequence[Sequence[Cell]], ends_in_total: bool = False) -> None:
        """Show a heading and the rows under it. A last row that is a total stays last."""
        titles, *body = rows or [[""]]
        if len(titles) != self.columnCount():
            self.header().setSortIndicator(_UNSORTED, Qt.SortOrder.AscendingOrder)
        self.clear()
        self.setColumnCount(len(titles))
        self.setHeaderLabels([str(title).replace("_", " ") for title in titles])
        last = len(body) - 1
        self.rows = [ScoreRow(cells, place, ends_in_total and place == last) for place, cells in enumerate(body)]
        self.addTopLevelItems(self.rows)
        self._sort()
        self.fit_columns()

    def fit_columns(self) -> None:
        """Make every column as wide as its contents, the last one too: a table may scroll, but no number is cut."""
        for index in range(self.columnCount()):
            self.resizeColumnToContents(index)
            self.setColumnWidth(index, max(self.columnWidth(index), self.sizeHintForColumn(index) + _PADDING))

    def _sort(self) -> None:
        header = self.header()
        if header.sortIndicatorSection() != _UNSORTED:
            self.sortItems(header.sortIndicatorSection(), header.sortIndicatorOrder())

    @property
    def current_place(self) -> int | None:
        """The place, before any sorting, of the selected row."""
        row = self.currentItem()
        return row.place if isinstance(row, ScoreRow) else None


def _text_of(cell: Cell) -> str:
    if isinstance(cell, SettingValue) or not isinstance(cell, float):
        return str(cell)
    return f"{cell:.{_SIGNIFICANT_DIGITS}g}" if 0 < abs(cell) < 0.01 else f"{cell:.3f}"


def _rank_of(cell: Cell) -> tuple[float, str]:
    """Numbers sort by their size, and come before any text."""
    return (math.inf, cell.casefold()) if isinstance(cell, str) else (cell, "")
