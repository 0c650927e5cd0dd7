"""Answering a question in the window, by giving a routine's jobs to the model runner in turn."""

from collections.abc import Iterator

from PySide6.QtCore import QObject, QTimer, Signal

from mrigui.errors import UserError
from mrigui.gui.models.model_runner import ModelRunner
from mrigui.gui.widgets.messages import MessageBar
from mrigui.workflow.routines.library import Question
from mrigui.workspace.answers.asking import Asking, NumberedPlan, plan_question
from mrigui.workspace.workspace import Workspace


class QuestionRunner(QObject):
    """Runs one routine at a time for the main window."""

    changed = Signal()
    """A question began or ended, or went on to its next job."""

    def __init__(self, parent: QObject, workspace: Workspace, models: ModelRunner, messages: MessageBar) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._models = models
        self._messages = messages
        self._asking: Asking | None = None
        self._plans: Iterator[NumberedPlan] = iter(())
        self.stage = ""
        """Which job is running, such as `brain, 2 of 3`."""
        models.ended.connect(self._after_job)

    @property
    def is_busy(self) -> bool:
        """Whether a question is being answered, or a model runs by itself."""
        return self._asking is not None or self._models.worker is not None

    def ask(self, question: Question) -> None:
        patient = self._workspace.patient
        if not patient or self.is_busy:
            return
        self._messages.clear_errors()
        try:
            plan = plan_question(question, patient)
        except UserError as error:
            self._messages.show_error(str(error))
            return
        self._messages.show_notes(plan.notes)
        self._asking = Asking(self._workspace, patient.id, question, plan.jobs)
        self._plans = self._asking.plans()
        self._go_on()

    def _after_job(self) -> None:
        if self._asking and self._models.was_cancelled:
            self._end()
        elif self._asking:
            QTimer.singleShot(0, self, self._go_on)  # once all have heard that the job has ended

    def _go_on(self) -> None:
        assert self._asking is not None
        is_running = False
        try:
            if each := next(self._plans, None):
                self.stage = each.plan.model.name + (f", {each.number} of {each.count}" if each.count > 1 else "")
                if not each.is_shown:
                    self._messages.show_notes(self._asking.arrange())  # the user can read while the rest runs
                self._models.run(each.plan, keeps_errors=True, on_show=each.is_shown)
                is_running = True
                self.changed.emit()
            else:
                self._messages.show_notes(self._asking.arrange())
        finally:
            if not is_running:
                self._end()

    def _end(self) -> None:
        self._asking = None
        self._plans = iter(())
        self.stage = ""
        self.changed.emit()
