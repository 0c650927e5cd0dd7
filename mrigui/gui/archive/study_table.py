"""The table of the studies that were found. A study unfolds into its series."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QAbstractItemView, QTreeWidget, QTreeWidgetItem

from mrigui.clinic.archive.studies import RemoteSeries, RemoteStudy
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import fit_columns

_COLUMNS = ("", "Patient", "ID", "Born", "Date", "Description", "Modality", "Images", "Accession")
OPEN_COLUMN = 0
_DATE_COLUMN = _COLUMNS.index("Date")
_IMAGES_COLUMN = _COLUMNS.index("Images")
_WIDEST_COLUMN = 260


class Chosen(NamedTuple):
    """A study, and the series to open of it. With none named, it is all of them."""

    study: RemoteStudy
    series: Sequence[RemoteSeries] = ()


class _Row(QTreeWidgetItem):
    """A study, or one of its series."""

    def __init__(self, study: RemoteStudy, series: RemoteSeries | None = None) -> None:
        super().__init__([" ".join(cell.split()) for cell in _cells(study, series)])
        self.study = study
        self.series = series
        self.setForeground(OPEN_COLUMN, QColor(theme.ACCENT))
        if series is None:
            self.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
        else:
            self.setDisabled(not series.may_open)

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        assert isinstance(other, _Row)
        header = self.treeWidget().header()
        if self.series and other.series:  # they stay in the order of their numbers
            is_rising = header.sortIndicatorOrder() == Qt.SortOrder.AscendingOrder
            first, second = (self.series, other.series) if is_rising else (other.series, self.series)
            return (first.number or 0) < (second.number or 0)
        column = header.sortIndicatorSection()
        if column == _IMAGES_COLUMN:
            return (self.study.images or 0) < (other.study.images or 0)
        return self.text(column).casefold() < other.text(column).casefold()


class StudyTable(QTreeWidget):
    """Each row starts with a link that opens it."""

    opened = Signal(object)
    """What was `Chosen`."""
    series_wanted = Signal(object)
    """A `RemoteStudy` was unfolded, and waits for `show_series`."""

    def __init__(self) -> None:
        super().__init__()
        self._rows: dict[str, _Row] = {}
        """By the study's UID."""
        self.setHeaderLabels(_COLUMNS)
        self.setTreePosition(OPEN_COLUMN + 1)
        self.setUniformRowHeights(True)
        self.setExpandsOnDoubleClick(False)
        self.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.setSortingEnabled(True)
        self.sortByColumn(_DATE_COLUMN, Qt.SortOrder.DescendingOrder)
        self.itemClicked.connect(self._follow_link)
        self.itemActivated.connect(self.open_selected)
        self.itemExpanded.connect(self._unfold)
        self._fit()

    @property
    def chosen(self) -> Chosen | None:
        """What is selected, if it is all of one study."""
        rows = [row for row in self.selectedItems() if isinstance(row, _Row)]
        if len({row.study.uid for row in rows}) != 1:
            return None
        series = [row.series for row in rows if row.series]
        return Chosen(rows[0].study, series if len(series) == len(rows) else ())

    def show_studies(self, studies: Sequence[RemoteStudy]) -> None:
        self.clear()
        self._rows = {study.uid: _Row(study) for study in studies}
        self.addTopLevelItems(list(self._rows.values()))
        self._fit()

    def show_series(self, study: RemoteStudy, series: Sequence[RemoteSeries]) -> None:
        row = self._rows[study.uid]
        row.takeChildren()
        row.addChildren([_Row(study, each) for each in series])
        self._fit()

    def open_selected(self) -> None:
        if chosen := self.chosen:
            self.opened.emit(chosen)

    def _follow_link(self, row: _Row, column: int) -> None:
        if column == OPEN_COLUMN and row.text(column):
            self.opened.emit(Chosen(row.study, [row.series] if row.series else ()))

    def _unfold(self, row: _Row) -> None:
        if not row.childCount():
            self.series_wanted.emit(row.study)

    def _fit(self) -> None:
        fit_columns(self, padding=6)
        self.resizeColumnToContents(self.columnCount() - 1)
        for column in range(self.columnCount()):
            self.setColumnWidth(column, min(self.columnWidth(column), _WIDEST_COLUMN))


def _cells(study: RemoteStudy, series: RemoteSeries | None) -> list[str]:
    """The texts of a row, in the order of `_COLUMNS`."""
    if series:
        name = f"Series {series.number or ''}"
        link = "Open" if series.may_open else ""
        return [link, name, "", "", "", series.description, series.modality, str(series.images or ""), ""]
    about = [study.when, study.description, ", ".join(study.modalities), str(study.images or ""), study.accession]
    return ["Open", study.patient.name, study.patient.id, study.born, *about]
