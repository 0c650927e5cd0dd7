"""The right panel's top: choosing a model for the open scan, and running it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from mrigui.engine.control import Control
from mrigui.engine.events import Notice, OutputBegan, PredictionEvent, Result
from mrigui.engine.inference import provenance, result_of
from mrigui.engine.models import Model
from mrigui.engine.settings import InferenceSettings
from mrigui.engine.task import AnyTask
from mrigui.errors import UserError
from mrigui.gui.models.channel_picker import ChannelPicker
from mrigui.gui.models.library_window import score_lines
from mrigui.gui.models.live_result import LiveResult
from mrigui.gui.models.model_list import ModelList
from mrigui.gui.models.parameter_table import ParameterTable
from mrigui.gui.viewer.scene import Scene, Study
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import ProgressBar, button, heading, label
from mrigui.gui.widgets.forms import SettingsForm, folded
from mrigui.gui.widgets.layouts import STRETCH, column, row, scrolling
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.scans.case import Case
from mrigui.scans.volume import Kind
from mrigui.tasks import TASKS, import_model, list_models, task_of
from mrigui.tasks.kspace.settings import SIMULATION


def input_for(model: Model, study: Study, settings: InferenceSettings) -> Case:
    """Raises `UserError` with the reason, if the model does not fit the scan on show."""
    task, shown = task_of(model), study.base.volume
    fitting = [job for job in task.jobs(model, study.case, settings) if shown in job.volumes or len(job.volumes) > 1]
    chosen_by_name = getattr(settings, "channels", None)
    return (fitting or task.jobs(model, study.case if chosen_by_name else Case(study.name, (shown,)), settings))[0]


def _takes_parameters(model: Model) -> bool:
    return model.metadata.task in TASKS and "parameters" in task_of(model).inference_settings.model_fields


def _set_elsewhere(task: AnyTask) -> list[str]:
    """The settings that the window has its own controls for."""
    simulation = [field.name for field in task.inference_settings.described() if field.group == SIMULATION]
    return ["channels", "axes", "parameters", *simulation]


class ModelPanel(QWidget):
    device_used = Signal(str)

    def __init__(self, scene: Scene, messages: MessageBar) -> None:
        super().__init__()
        self._scene, self._messages = scene, messages
        self.models: list[Model] = []
        self.worker: Worker | None = None
        self._running_on: Study | None = None
        self._forms: dict[str, SettingsForm] = {}
        self.list, self.why_not = ModelList(), label(role="warning", wrap=True)
        self.list.currentItemChanged.connect(self._show_model)
        self.about, self.scores, self.limits = (label(role=role, wrap=True) for role in ("", "muted", "muted"))
        self._credit = label(role="muted", wrap=True)
        self.picker = ChannelPicker()
        self.picker.edited.connect(self._show_fit)
        self.parameters = ParameterTable(self)
        self.parameters.edited.connect(self._show_fit)
        self.parameters_button = button("Scan parameters…", self.parameters.show, "table-edit")
        self._form_place = column(self.picker, self.parameters_button)
        self.run_button = button("Run", self.run, "play", "primary")
        self.cancel_button = button("Cancel", self.cancel)
        self.progress, self.status = ProgressBar(), label(role="muted", wrap=True)
        self.automatic = QCheckBox("Run on every drop")
        self.automatic.setChecked(preferences.flag("run_on_drop"))
        self.automatic.toggled.connect(lambda on: preferences.remember("run_on_drop", on))
        card = column(
            self.why_not,
            self.about,
            self._form_place,
            self.scores,
            self.limits,
            folded("Training data", self._credit),
            STRETCH,
        )
        buttons = row(self.run_button, self.cancel_button)
        buttons.setStretch(0, 1)
        self.setLayout(
            column(heading("Model"), self.list, scrolling(card), buttons, self.progress, self.status, self.automatic)
        )
        scene.rearranged.connect(self._show_fit)
        scene.moved_lately.connect(self._follow_crosshair)
        self.reload(preferences.text("model"))

    @property
    def model(self) -> Model | None:
        return self.list.chosen

    @property
    def form(self) -> SettingsForm:
        assert self.model is not None
        return self._forms[self.model.metadata.task]

    def reload(self, choose: str | None = None, extra: Model | None = None) -> None:
        """`extra` is a model file from outside the library."""
        choose = choose or (self.model.name if self.model else "")
        listed, problems = list_models()
        self._messages.show_notes(problems)
        opened = [model for model in self.models if model.source == "file" and not (extra and extra.path == model.path)]
        self.models = [*listed, *opened, *([extra] if extra else [])]
        self.list.show_models(
            self.models, extra or next((model for model in self.models if model.name == choose), self.models[0])
        )
        self._show_model()

    def typed_settings(self, model: Model, further: Mapping[str, object] | None = None) -> InferenceSettings:
        task = task_of(model)
        typed = self._forms[task.name].values() if task.name in self._forms else {}
        settings: InferenceSettings = task.inference_settings.parse({**typed, **(further or {})})
        return settings

    def _settings_for(self, model: Model) -> InferenceSettings:
        """With what the user has said of the open case."""
        of_case = self.picker.values() if model is self.model else {}
        return self.typed_settings(model, of_case | (self.parameters.values() if _takes_parameters(model) else {}))

    def objection(self, model: Model) -> str:
        try:
            settings = self._settings_for(model)
            if self._scene.study:
                input_for(model, self._scene.study, settings)
        except UserError as error:
            return str(error)
        return ""

    def _show_channels(self) -> None:
        model, study = self.model, self._scene.study
        scans = [volume for volume in study.case.volumes if volume.kind is Kind.IMAGE] if study else []
        try:
            self.picker.show_channels(task_of(model).channels(model, study.case) if model and study else {}, scans)
        except UserError:
            self.picker.show_channels({}, [])

    def _show_fit(self) -> None:
        self._show_channels()
        self.parameters.show_study(self._scene.study)
        self.parameters_button.setVisible(bool(self.model and self._scene.study and _takes_parameters(self.model)))
        self.list.show_fit(self.objection, self._scene.study.base.volume.name if self._scene.study else "")
        objection = self.objection(self.model) if self.model else ""
        for verdict in (self.why_not, self.parameters.verdict):
            verdict.setText(objection)
        self.why_not.setVisible(bool(objection))
        self._show_buttons()

    def _show_model(self) -> None:
        for form in self._forms.values():
            form.hide()
        if not (model := self.model):
            return
        card = model.metadata.card
        preferences.remember("model", model.name)
        self.about.setText(card.about)
        self.limits.setText(card.limits and f"Limits: {card.limits}")
        self._credit.setText(f"{card.credit}\n{card.licence}".strip())
        self._show_fit()
        self.scores.setText("\n".join(score_lines(model)))
        if not (task := TASKS.get(model.metadata.task)):
            return
        if task.name not in self._forms:
            self._forms[task.name] = SettingsForm(task.inference_settings, leave_out=_set_elsewhere(task))
            for signal in (self._forms[task.name].edited, self._forms[task.name].typing):
                signal.connect(self._show_fit)
            self._form_place.addWidget(self._forms[task.name])
        self.form.show()

    def _show_buttons(self) -> None:
        fits = self.model is not None and self._scene.study is not None and not self.why_not.text()
        self.run_button.setEnabled(fits and not self.worker)
        self.cancel_button.setEnabled(self.worker is not None)

    def import_from(self, task: AnyTask, folder: Path) -> None:
        self._messages.clear()
        self._show_progress(None, "Importing…")
        work = partial(import_model, task, folder)
        Worker(
            self, lambda *_: work(), self.reload, self._messages.show_error, ended=partial(self._show_progress, 0, "")
        )

    def run_if_automatic(self) -> None:
        if self.automatic.isChecked():
            self.run()

    def run(self) -> None:
        model, study = self.model, self._scene.study
        if not model or not study:
            return
        if self.worker:
            self._messages.show_notes(["A model is still running: press Run when it has finished."])
            return
        try:
            task = task_of(model)
            settings = self._settings_for(model)
            case = input_for(model, study, settings)
        except UserError as error:
            self._messages.show_error(str(error))
            return

        def work(control: Control, emit: Emit) -> tuple[Result, dict[str, object]]:
            control.focus = study.position
            result = result_of(task.predictor(model, settings).predict(case, control), emit)
            return result, provenance(model, settings, result)

        source = next(layer for layer in (study.base, *study.layers) if layer.volume in case.volumes)
        live = LiveResult(self._scene, study, source, self._show_progress)

        def on_event(event: PredictionEvent) -> None:
            if isinstance(event, Notice):
                self._messages.show_notes([event.text])
            elif isinstance(event, OutputBegan):
                self.device_used.emit(event.device)
            live.take(event)

        def ended() -> None:
            self.worker = self._running_on = None
            self._show_progress(*live.end())
            self._show_buttons()

        self._messages.clear_errors()
        self._show_progress(None, "Loading the model…")
        self._running_on = study
        self.worker = Worker(self, work, lambda done: live.complete(*done), self._messages.show_error, on_event, ended)
        self._show_buttons()

    def cancel(self) -> None:
        if self.worker:
            self.worker.control.cancel()

    def _show_progress(self, share: float | None, text: str) -> None:
        self.progress.show_share(share)
        self.status.setText(text)

    def _follow_crosshair(self) -> None:
        if self.worker and self._running_on:
            self.worker.control.focus = self._running_on.position
