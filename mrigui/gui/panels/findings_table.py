"""The table of a label map's findings, with left and right side by side."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QBrush, QColor
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTreeWidget, QTreeWidgetItem

from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import swatch, tooltip
from mrigui.scans.labels import label_colours
from mrigui.scans.measures.finding import Finding, FindingKind
from mrigui.scans.measures.findings import Findings
from mrigui.scans.measures.findings_text import TITLES, Cells, Row, TextTable, compared_table, single_row, text_table
from mrigui.scans.measures.sides import split_side
from mrigui.scans.volume import Volume

_NAME, _LABEL, _MILLILITRES, _LEFT, _RIGHT, _ASYMMETRY, _SHARE, _THEN, _CHANGE = range(9)
_INDENT = 12
_COLUMN_GAP = 9
_MOST_LESIONS = 200
_RIGHT_ALIGNED = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class _Line(QTreeWidgetItem):
    """One line of the table, which knows the row that it shows."""

    def __init__(self, parent: QTreeWidget | QTreeWidgetItem, row: Row) -> None:
        super().__init__(parent)
        self.row = row

    def finding_at(self, column: int) -> Finding | None:
        """What one of its cells is about."""
        if self.row.pair and column in (_LEFT, _RIGHT):
            return self.row.pair.left if column == _LEFT else self.row.pair.right
        return self.row.finding

    @property
    def label(self) -> int | None:
        """Its label's value, if it is the line of one label."""
        finding = self.row.finding
        is_label = finding and finding.kind is FindingKind.STRUCTURE and not self.row.pair
        return finding.values[0] if finding and is_label else None


class FindingsTable(QTreeWidget):
    """Lists findings. The line of a left and a right structure opens into a line for each.

    A `compact` one is for a narrow panel that scrolls. It has only volumes, is as tall as its lines, and is read-only.
    """

    label_chosen = Signal(int)
    renamed = Signal(int, str)
    finding_clicked = Signal(Finding)
    diameter_clicked = Signal(object)

    def __init__(self, compact: bool = False) -> None:
        super().__init__()
        self._is_compact = compact
        self._cells_of_label: dict[int, tuple[_Line, int]] = {}
        """The line and the column of each label's volume."""
        self.cautions = ""
        """What must be read with the numbers on show."""
        self.setObjectName("findings")
        self.setHeaderLabels([TITLES.name, "Label", *TITLES[1:]])
        self.setIndentation(_INDENT)
        self.setUniformRowHeights(True)
        self.setExpandsOnDoubleClick(False)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        header = self.header()
        header.setStretchLastSection(False)
        header.setMinimumSectionSize(_COLUMN_GAP)
        header.setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        for column in range(_LABEL, self.columnCount()):
            self.headerItem().setTextAlignment(column, _RIGHT_ALIGNED)
        self.itemClicked.connect(self._click)
        self.itemDoubleClicked.connect(self._edit)
        self.currentItemChanged.connect(lambda line, _: self._choose(line, _NAME))
        self.itemChanged.connect(self._rename)
        if compact:
            self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            self.setItemsExpandable(False)
            self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
            self.setColumnHidden(_LABEL, True)
            header.moveSection(_THEN, _MILLILITRES)
        self.show_findings(None, None)

    @property
    def labels(self) -> list[int]:
        """The values of the labels that are listed."""
        return list(self._cells_of_label)

    def show_findings(self, findings: Findings | None, labels: Volume | None, then: Findings | None = None) -> None:
        """List the findings of a label map, and perhaps those of an earlier visit beside them.

        The view stays where it was scrolled to.
        """
        scrolled_to = self.verticalScrollBar().value()
        opened = {line.text(_NAME) for line, _ in self._cells_of_label.values() if line.isExpanded()}
        with QSignalBlocker(self):
            self._cells_of_label = {}
            self.cautions = ""
            self.clear()
            if findings and labels:
                self._fill(compared_table(findings, then) if then else text_table(findings), findings, labels)
            self.setHeaderHidden(not findings)
            self._fit_numbers()
            for line, _ in self._cells_of_label.values():
                line.setExpanded(line.text(_NAME) in opened)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled_to)
        if self._is_compact:
            lines_height = self.topLevelItemCount() * self.sizeHintForRow(0)
            self.setFixedHeight(self.header().sizeHint().height() + lines_height + 2 * self.frameWidth())

    def mark_label(self, value: int) -> None:
        """Show which label the brush has: its volume gets the accent colour."""
        with QSignalBlocker(self):
            for label, (line, column) in self._cells_of_label.items():
                line.setForeground(column, QColor(theme.ACCENT) if label == value else QBrush())
            if value in self._cells_of_label and not self.currentItem():
                self.setAutoScroll(False)
                self.setCurrentItem(self._cells_of_label[value][0])
                self.setAutoScroll(True)

    def _fill(self, table: TextTable, findings: Findings, labels: Volume) -> None:
        self.headerItem().setText(_MILLILITRES, table.titles.millilitres)
        for row in table.summary:
            self._add_line(self, row)
        for row in table.structures:
            self._add_structure(row, findings, labels)
        for row in table.lesions[:_MOST_LESIONS]:
            self._add_line(self, row)
        if left_out := len(table.lesions[_MOST_LESIONS:]):
            self._add_line(self, Row(Cells(f"and {left_out} more, which Save CSV has"), is_sentence=True))
        used = [column + 1 for column in table.used_columns]
        if self._is_compact:
            used = [column for column in used if column not in (_ASYMMETRY, _SHARE)]
        has_pairs = _LEFT in used
        for column in range(_MILLILITRES, self.columnCount()):
            self.setColumnHidden(column, column not in used)
            self.headerItem().setToolTip(column, tooltip(" ".join(table.legend)))
        self.setColumnHidden(_LABEL, has_pairs or self._is_compact)
        self.setRootIsDecorated(has_pairs and not self._is_compact)
        self.cautions = " ".join(table.cautions)

    def _fit_numbers(self) -> None:
        """Make the columns of numbers narrower than Qt would, which leaves room for the names in a small window."""
        self.ensurePolished()
        lines = [self.headerItem(), *self.findItems("", Qt.MatchFlag.MatchContains | Qt.MatchFlag.MatchRecursive)]
        for column in range(_LABEL, self.columnCount()):
            widest = max(self.fontMetrics().horizontalAdvance(line.text(column)) for line in lines)
            self.setColumnWidth(column, widest + _COLUMN_GAP)

    def _add_structure(self, row: Row, findings: Findings, labels: Volume) -> None:
        line = self._add_line(self, row)
        labelled = [line]
        if row.pair:
            for column, finding in ((_LEFT, row.pair.left), (_RIGHT, row.pair.right)):
                labelled.append(self._add_line(line, single_row(findings, finding)))
                self._cells_of_label[finding.values[0]] = (line, column)
        elif line.label is not None:
            self._cells_of_label[line.label] = (line, _MILLILITRES)
        for each in labelled:
            if each.row.finding:
                each.setIcon(_NAME, swatch(*label_colours(labels, each.row.finding.values).values()))

    def _add_line(self, parent: QTreeWidget | QTreeWidgetItem, row: Row) -> _Line:
        line = _Line(parent, row)
        name, *numbers = row.cells
        label = "" if line.label is None else str(line.label)
        side, rest = split_side(name)
        shown_name = f"{side[0].upper()} {rest}" if side and self._is_compact else name
        for column, text in enumerate([shown_name, label, *numbers]):
            line.setText(column, text)
            if column != _NAME:
                line.setTextAlignment(column, _RIGHT_ALIGNED)
            line.setToolTip(column, tooltip("\n".join(filter(None, [name, label and f"label {label}", row.detail]))))
        line.setFirstColumnSpanned(row.is_sentence)
        if label:
            line.setFlags(line.flags() | Qt.ItemFlag.ItemIsEditable)
        if row.is_sentence and not (row.finding and row.finding.kind is FindingKind.LESION):
            line.setForeground(_NAME, QColor(theme.MUTED))
        return line

    def _choose(self, line: _Line | None, column: int) -> None:
        """Give the brush the label of a cell. For a pair, the name stands for the left one."""
        finding = line.finding_at(column) if line else None
        if finding and finding.kind in (FindingKind.STRUCTURE, FindingKind.LESION, FindingKind.LESIONS):
            self.label_chosen.emit(finding.values[0])

    def _click(self, line: _Line, column: int) -> None:
        self._choose(line, column)
        if line.row.diameter:
            self.diameter_clicked.emit(line.row.diameter)
        elif finding := line.finding_at(_LEFT if line.row.pair and column != _RIGHT else column):
            self.finding_clicked.emit(finding)

    def _edit(self, line: _Line) -> None:
        if self._is_compact:
            return
        if line.label is None:
            line.setExpanded(not line.isExpanded())
        else:
            self.editItem(line, _NAME)

    def _rename(self, line: _Line) -> None:
        if line.label is not None:
            self.renamed.emit(line.label, line.text(_NAME))
