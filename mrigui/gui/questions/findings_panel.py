"""The findings of all of a patient's label maps, then and now. A click on one goes to it."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from mrigui.gui.panels.findings_table import FindingsTable
from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, column
from mrigui.gui.widgets.workers import Worker
from mrigui.scans.measures.diameters import Line
from mrigui.scans.measures.finding import Finding
from mrigui.scans.measures.findings import Findings, findings_of
from mrigui.scans.measures.structures import point_in
from mrigui.workspace.answers.outlines import Measures, Outline, outlines_of, then_and_now_rows, title_of
from mrigui.workspace.items import Item


class _Section(QWidget):
    """One label map's title, warnings and table."""

    def __init__(self) -> None:
        super().__init__()
        self.title = label(role="strong", wrap=True)
        self.warnings = label(role="warning", wrap=True)
        self.table = FindingsTable(compact=True)
        self.cautions = label(role="muted", wrap=True)
        self.setLayout(column(self.title, self.warnings, self.cautions, self.table, spacing=3))

    def show_outline(self, outline: Outline, measures: Measures) -> None:
        """Show its findings, or grey out the old ones while it is being measured."""
        warnings = [*dict.fromkeys(warning for item in outline.items for warning in item.warnings), *outline.cautions]
        self.warnings.setText("\n".join(warnings))
        self.warnings.setVisible(bool(warnings))
        is_measured = all(map(measures.has, outline.items))
        self.table.setEnabled(is_measured)
        if is_measured:
            then = measures.of(outline.then) if outline.then else None
            self.table.show_findings(measures.of(outline.now), outline.now.volume, then)
        self.table.setVisible(bool(self.table.topLevelItemCount()))
        self.cautions.setText(" ".join([self.table.cautions, *outline.notes]).strip() if is_measured else "Measuring…")
        self.cautions.setVisible(bool(self.cautions.text()))


class FindingsPanel(QWidget):
    """A section for each label map. They are measured in the background."""

    diameter_clicked = Signal(object)
    filled = Signal(bool)
    """Whether it has anything to show."""

    def __init__(self, scene: Scene, saver: Saver, measures: Measures) -> None:
        super().__init__()
        self._workspace = scene.workspace
        self._saver = saver
        self._measures = measures
        self._measuring: Worker | None = None
        self._failed: set[str] = set()
        """The revisions that could not be measured, which are not tried again."""
        self._shown: list[object] = []
        self.sections: dict[str, _Section] = {}
        """By the id of the label map."""
        self._section_place = column(spacing=10)
        self.csv_button = button("Save then and now as CSV…", self._ask_for_csv)
        self.csv_button.hide()
        self.setLayout(column(self._section_place, self.csv_button, STRETCH))
        scene.rearranged.connect(self._refresh)

    def _refresh(self) -> None:
        patient = self._workspace.patient
        outlines = outlines_of(patient) if patient else []
        items = [item for outline in outlines for item in outline.items]
        self._measures.forget_all_but(self._workspace.items)
        self._measure([item for item in items if not self._measures.has(item) and item.revision not in self._failed])
        titles = [title_of(patient, outline) for outline in outlines] if patient else []
        shown: list[object] = [*titles, *((item.revision, self._measures.has(item)) for item in items)]
        if shown == self._shown:
            return
        self._shown = shown
        for item_id in self.sections.keys() - {outline.now.id for outline in outlines}:
            gone = self.sections.pop(item_id)
            self._section_place.removeWidget(gone)
            gone.hide()
            gone.deleteLater()
        for place, (outline, title) in enumerate(zip(outlines, titles, strict=True)):
            section = self.sections.get(outline.now.id) or self._new_section(outline.now.id)
            self._section_place.insertWidget(place, section)
            section.title.setText(title)
            section.show_outline(outline, self._measures)
        self.csv_button.setVisible(any(outline.then for outline in outlines))
        self.filled.emit(bool(outlines))

    def _new_section(self, item_id: str) -> _Section:
        section = _Section()
        section.table.finding_clicked.connect(partial(self._go_to, item_id))
        section.table.diameter_clicked.connect(partial(self._go_to_diameter, item_id))
        self.sections[item_id] = section
        return section

    def _measure(self, waiting: list[Item]) -> None:
        """Measure a copy of the first of these label maps, since the user may paint on."""
        if self._measuring or not waiting:
            return
        labels = waiting[0]
        volume = replace(labels.volume, voxels=labels.volume.voxels.copy(order="K"))

        def work(*_: object) -> Findings:
            return findings_of(volume, labels.found)

        def failed(sentence: str) -> None:
            self._failed.add(labels.revision)
            self._saver.report(sentence)

        def ended() -> None:
            self._measuring = None
            self._refresh()

        self._measuring = Worker(self, work, partial(self._measures.keep, labels), failed, ended=ended)

    def _go_to(self, item_id: str, finding: Finding) -> None:
        labels = self._bring_into_view(item_id)
        point = point_in(labels.volume, *finding.values) if finding.position is None else finding.position
        if point is not None:
            self._workspace.move_to(point, within=labels)

    def _go_to_diameter(self, item_id: str, line: Line) -> None:
        self._bring_into_view(item_id)
        self.diameter_clicked.emit(line)

    def _bring_into_view(self, item_id: str) -> Item:
        assert self._workspace.patient is not None
        labels = self._workspace.patient.items[item_id]
        if self._workspace.patient.editable is not labels:
            self._workspace.select(labels)
        return labels

    def _ask_for_csv(self) -> None:
        if patient := self._workspace.patient:
            save = partial(self._saver.save_table, then_and_now_rows(patient, self._measures))
            preferences.ask_to_save(self, "Save the volumes then and now", "save", "then-and-now", ".csv", save)
