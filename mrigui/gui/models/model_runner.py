"""Running a plan on a worker, while its result fills in."""

import time

from PySide6.QtCore import QObject, Signal

from mrigui.engine.control import Control
from mrigui.engine.durations import duration_text
from mrigui.engine.events import Doubt, FrameDone, Notice, OutputBegan, Status, TileDone
from mrigui.gui.scene import Scene
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.scans.measures.run_facts import RunFacts
from mrigui.workflow.running import Computed, RunEvent, run_model, run_to_end
from mrigui.workspace.inputs import Plan
from mrigui.workspace.results import LiveResult


class ModelRunner(QObject):
    """Runs one model at a time for the main window."""

    progressed = Signal(object, str)
    """The share that is done, or None while that is unknown, and a few words on it."""
    device_used = Signal(str)
    started = Signal()
    ended = Signal()

    def __init__(self, parent: QObject, scene: Scene, messages: MessageBar) -> None:
        super().__init__(parent)
        self._workspace = scene.workspace
        self._messages = messages
        self.worker: Worker | None = None
        self._live: LiveResult | None = None
        self.was_cancelled = False
        """Whether the last run was."""
        self._started_at = 0.0
        self._first_output_at = 0.0
        self._summary = ""
        """What is said of a run that came to its end."""
        self._patient_id: str | None = None
        """Whose run the progress is about."""
        scene.moved_lately.connect(self._follow_crosshair)
        scene.rearranged.connect(self._cancel_if_unwanted)
        scene.rearranged.connect(self._clear_summary_of_another)

    def run(self, plan: Plan, keeps_errors: bool = False, on_show: bool = True) -> None:
        """Start a plan. Errors on show are cleared first, unless they are of an earlier step of the same routine."""
        crosshair = self._workspace.patients[plan.patient_id].display.position

        def work(control: Control, emit: Emit) -> Computed:
            control.focus = crosshair
            return run_to_end(run_model(plan.model, plan.job, plan.settings, control, plan.made_by), emit)

        self._live = LiveResult(self._workspace, plan, on_show)
        self._patient_id = plan.patient_id
        self._started_at = time.monotonic()
        self._first_output_at = self._started_at
        self._summary = ""
        if not keeps_errors:
            self._messages.clear_errors()
        self.progressed.emit(None, "Loading the model…")
        self.worker = Worker(self, work, self._complete, self._messages.show_error, self._take, self._end)
        self.started.emit()

    def cancel(self) -> None:
        if self.worker:
            self.worker.control.cancel()

    def _take(self, event: RunEvent) -> None:
        assert self._live is not None
        self._live.take(event)
        match event:
            case Status():
                self.progressed.emit(None, event.text)
            case Doubt():
                self._messages.show_notes([f"Warning: {event.text}"])
            case Notice():
                self._messages.show_notes([event.text])
            case OutputBegan():
                self._first_output_at = time.monotonic()
                self.device_used.emit(event.device)
            case TileDone() | FrameDone():
                seconds_left = (time.monotonic() - self._first_output_at) * (1 / event.progress - 1)
                self.progressed.emit(event.progress, f"{event.progress:.0%}, {duration_text(seconds_left)} left")

    def _complete(self, computed: Computed) -> None:
        assert self._live is not None
        if not self._live.complete(computed):
            return
        parts = [f"Done in {duration_text(time.monotonic() - self._started_at)}"]
        for name, value in computed.provenance.found.items():
            if isinstance(value, float) and name not in RunFacts.model_fields:  # the Labels panel has those
                parts.append(f"{name.replace('_', ' ')} {value:.3g}")
        self._summary = ", ".join(parts)

    def _end(self) -> None:
        live = self._live
        assert live is not None
        self.was_cancelled = bool(self.worker and self.worker.control.cancelled)
        self.worker = None
        self._live = None
        live.end()
        self.progressed.emit(1.0 if self._summary else 0.0, self._summary or "Stopped before the end")
        self._clear_summary_of_another()
        self.ended.emit()

    def _clear_summary_of_another(self) -> None:
        """What a run found, such as a noise level, must not stand beside another patient."""
        shown_id = self._workspace.patient.id if self._workspace.patient else None
        if not self.worker and self._patient_id not in (None, shown_id):
            self._patient_id = None
            self.progressed.emit(0.0, "")

    def _follow_crosshair(self) -> None:
        patient = self._live.patient if self._live else None
        if self.worker and patient:
            self.worker.control.focus = patient.display.position

    def _cancel_if_unwanted(self) -> None:
        if self._live and not self._live.patient:
            self.cancel()
