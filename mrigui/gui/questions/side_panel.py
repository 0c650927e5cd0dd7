"""The top of the right panel: the questions with their findings, and all the models one click further."""

from PySide6.QtWidgets import QTabWidget

from mrigui.gui.clinic.report_window import ReportWindow
from mrigui.gui.models.model_panel import ModelPanel
from mrigui.gui.questions.findings_panel import FindingsPanel
from mrigui.gui.questions.question_list import QuestionList
from mrigui.gui.questions.question_runner import QuestionRunner
from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.widgets.basics import ProgressBar, button, heading, label
from mrigui.gui.widgets.layouts import column, holding, row, scrolling
from mrigui.gui.widgets.messages import MessageBar
from mrigui.workspace.answers.outlines import Measures


class SidePanel(QTabWidget):
    """Two tabs: Questions, and All models."""

    def __init__(self, scene: Scene, models: ModelPanel, saver: Saver, messages: MessageBar) -> None:
        super().__init__()
        self._scene = scene
        self._models = models
        measures = Measures()
        self.runner = QuestionRunner(self, scene.workspace, models.runner, messages)
        self.questions = QuestionList(scene)
        self.findings = FindingsPanel(scene, saver, measures)
        self.report = ReportWindow(self, scene, saver, measures)
        self._lay_out()

        self.questions.asked.connect(self.runner.ask)
        self.findings.filled.connect(self.questions.set_brief)
        self.findings.filled.connect(self._findings_heading.setVisible)
        self.currentChanged.connect(self._reload_questions)
        models.runner.started.connect(self._show_what_runs)
        models.runner.progressed.connect(self._show_progress)
        for signal in (self.runner.changed, models.runner.started, models.runner.ended, scene.rearranged):
            signal.connect(self._show_buttons)
        self._show_buttons()

    def _lay_out(self) -> None:
        self.progress = ProgressBar()
        self.status = label(role="muted", wrap=True)
        self.cancel_button = button("Cancel", self._models.runner.cancel)
        beside_cancel = row(column(self.progress, self.status), self.cancel_button)
        beside_cancel.setStretch(0, 1)
        self._running = holding(beside_cancel)
        self._findings_heading = heading("Findings")
        self._findings_heading.hide()
        self.report_button = button("Report…", self.report.show_report, "file-document-outline", "primary")
        upper = scrolling(column(self.questions, self._findings_heading, self.findings))
        self._questions_page = holding(column(upper, self._running, self.report_button))
        self.addTab(self._questions_page, "Questions")
        self.addTab(self._models, "All models")
        for page in (self._questions_page, self._models):
            page.setContentsMargins(0, 8, 0, 0)

    def show_models(self) -> None:
        self.setCurrentWidget(self._models)

    def _show_what_runs(self) -> None:
        """A model that was started by a key or a drop must not run with its card and its inputs out of sight."""
        if not self.runner.stage:
            self.show_models()

    def _reload_questions(self) -> None:
        if self.currentWidget() is self._questions_page:
            self.questions.reload()

    def _show_progress(self, share: float | None, text: str) -> None:
        self.progress.show_share(share)
        self.status.setText(f"{self.runner.stage}: {text}" if self.runner.stage else text)

    def _show_buttons(self) -> None:
        self.questions.enable(not self.runner.is_busy)
        self._running.setVisible(self.runner.is_busy)
        self.report_button.setEnabled(self._scene.patient is not None and not self.runner.is_busy)
