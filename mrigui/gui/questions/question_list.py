"""A button for each question that fits the open study, and the reasons why the others do not."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLabel, QPushButton, QWidget

from mrigui.errors import UserError
from mrigui.gui.scene import Scene
from mrigui.gui.widgets.basics import button, label, tooltip
from mrigui.gui.widgets.forms import folded
from mrigui.gui.widgets.layouts import column
from mrigui.workflow.routines.library import Question, list_questions
from mrigui.workspace.answers.asking import plan_question
from mrigui.workspace.patient import OpenPatient


class QuestionList(QWidget):
    """The routines, which are read anew whenever other scans are on show."""

    asked = Signal(Question)

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._listed_for: list[str] | None = None
        """The revisions of the scans that the list was made for."""
        self.buttons: dict[str, QPushButton] = {}
        """By the routine's name."""
        self._abouts: list[QLabel] = []
        self._is_brief = False
        self._is_enabled = True
        self._button_place = column(spacing=3)
        self.mistakes = label(role="warning", wrap=True)
        self.reasons = label(role="muted", wrap=True)
        self._others = folded("", self.reasons)
        self.setLayout(column(self._button_place, self.mistakes, self._others))
        scene.rearranged.connect(self._follow_scans)
        self._follow_scans()

    def set_brief(self, is_brief: bool) -> None:
        """Leave out the sentence under each button, to make room for findings."""
        self._is_brief = is_brief
        for about in self._abouts:
            about.setVisible(not is_brief)

    def enable(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        for each in self.buttons.values():
            each.setEnabled(is_enabled and self._scene.patient is not None)

    def _follow_scans(self) -> None:
        patient = self._scene.patient
        revisions = [scan.revision for scan in patient.scans if not scan.is_labels] if patient else []
        if revisions != self._listed_for:
            self._listed_for = revisions
            self.reload()

    def reload(self) -> None:
        """Read the routines' files, and see which of them fit."""
        for widget in (*self.buttons.values(), *self._abouts):
            widget.hide()
            widget.deleteLater()
        self.buttons = {}
        self._abouts = []
        questions, mistakes = list_questions()
        reasons = []
        for question in questions:
            if objection := _objection(question, self._scene.patient):
                reasons.append(f"{question.routine.title}: {objection}")
            else:
                self._add(question)
        self.mistakes.setText("\n".join(mistakes))
        self.mistakes.setVisible(bool(mistakes))
        self.reasons.setText("\n\n".join(reasons))
        self._others.setText(f"Not for this study ({len(reasons)})")
        self._others.setVisible(bool(reasons))
        self.set_brief(self._is_brief)
        self.enable(self._is_enabled)

    def _add(self, question: Question) -> None:
        routine = question.routine
        ask = button(routine.title.replace("&", "&&"), partial(self.asked.emit, question), "play")
        ask.setStyleSheet("text-align: left; font-weight: 600")
        ask.setMinimumWidth(1)  # a long title must not widen the panel
        ask.setToolTip(tooltip(routine.about))
        about = label(routine.about, "muted", wrap=True)
        about.setContentsMargins(2, 0, 0, 6)
        self.buttons[question.name] = ask
        self._abouts.append(about)
        self._button_place.addWidget(ask)
        self._button_place.addWidget(about)


def _objection(question: Question, patient: OpenPatient | None) -> str:
    try:
        if patient:
            plan_question(question, patient)
    except UserError as error:
        return str(error)
    return ""
