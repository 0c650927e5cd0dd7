"""The right panel's top: choosing a model, seeing what it would run on, and running it."""

from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLabel, QWidget

from mrigui.engine.models import Model
from mrigui.engine.task import AnyTask
from mrigui.errors import UserError
from mrigui.gui.models.cards import in_plain_words, score_lines
from mrigui.gui.models.channel_picker import ChannelPicker
from mrigui.gui.models.model_list import ModelList, first_listed
from mrigui.gui.models.model_runner import ModelRunner
from mrigui.gui.models.model_settings import ModelSettings
from mrigui.gui.models.parameter_table import ParameterTable
from mrigui.gui.scene import Scene
from mrigui.gui.viewer.readout import place_text
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import ProgressBar, button, label, tooltip
from mrigui.gui.widgets.forms import folded
from mrigui.gui.widgets.layouts import STRETCH, column, row, scrolling
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Worker
from mrigui.tasks import ALL_TASKS, import_model, list_models, task_of
from mrigui.workspace.inputs import Inputs, Plan, inputs_for, plan_for

_MOST_INPUTS_LISTED = 4


class ModelPanel(QWidget):
    """The list of models, the chosen one's card and settings, and the Run button."""

    chosen = Signal()
    """Another model was chosen, or the list was read anew."""

    def __init__(self, scene: Scene, messages: MessageBar) -> None:
        super().__init__()
        self._workspace = scene.workspace
        self._messages = messages
        self.models: list[Model] = []
        self._shown_plan: Plan | None = None
        self.runner = ModelRunner(self, scene, messages)
        self.runner.progressed.connect(self._show_progress)
        self.runner.started.connect(self._show_buttons)
        self.runner.ended.connect(self._show_buttons)
        self.list = ModelList()
        self.list.currentItemChanged.connect(self._show_model)
        self._make_card()
        self._make_controls()
        scene.rearranged.connect(self._show_fit)
        scene.chosen.connect(self._show_fit)
        scene.moved_lately.connect(self._follow_crosshair)
        self.reload(preferences.text("model"))

    def _make_card(self) -> None:
        self.why_not = label(role="warning", wrap=True)
        self.about = label(wrap=True)
        self.picker = ChannelPicker(self._workspace)
        self.parameters = ParameterTable(self, self._workspace)
        self.parameters_button = button("Scan parameters…", self.parameters.show, "table-edit")
        self.settings = ModelSettings(self._workspace)
        self.verdict = label(wrap=True)
        self.scores = label(role="muted", wrap=True)
        self.limits = label(role="muted", wrap=True)
        self._credit = label(role="muted", wrap=True)
        choices = (self.picker, self.parameters_button, self.settings)
        self._score_box = folded("Scores", self.scores)
        facts = (self.limits, self._score_box, folded("Training data", self._credit))
        self._card = scrolling(column(self.why_not, self.about, self.verdict, *choices, *facts, STRETCH))

    def _make_controls(self) -> None:
        self.inputs = label(wrap=True)
        self.cautions = label(role="warning", wrap=True)
        self.run_button = button("Run", self.run, "play", "primary")
        self.cancel_button = button("Cancel", self.runner.cancel)
        self.progress = ProgressBar()
        self.status = label(role="muted", wrap=True)
        self.automatic = QCheckBox("Run on every drop")
        self.automatic.setChecked(preferences.flag("run_on_drop"))
        self.automatic.toggled.connect(partial(preferences.remember, "run_on_drop"))
        buttons = row(self.run_button, self.cancel_button)
        buttons.setStretch(0, 1)
        controls = (self.inputs, self.cautions, buttons, self.progress, self.status, self.automatic)
        self.setLayout(column(self.list, self._card, *controls))

    @property
    def model(self) -> Model | None:
        return self.list.chosen

    @property
    def worker(self) -> Worker | None:
        """The thread on which a model is running, if one is."""
        return self.runner.worker

    def reload(self, choose: str | None = None, extra: Model | None = None) -> None:
        """List the library's models anew, and choose one by name. `extra` is a model file from outside the library."""
        choose = choose or (self.model.name if self.model else "")
        listed, problems = list_models()
        self._messages.show_notes(problems)
        opened = [model for model in self.models if model.source == "file"]
        if extra:
            opened = [*(model for model in opened if model.path != extra.path), extra]
        self.models = [*listed, *opened]
        named = next((model for model in self.models if model.name == choose), first_listed(self.models))
        self.list.show_models(self.models, extra or named)
        self._show_model()

    def import_from(self, task: AnyTask, folder: Path) -> None:
        """Add another program's model to the library, and choose it."""
        self._messages.clear()
        self._show_progress(None, "Importing…")
        ended = partial(self._show_progress, 0, "")
        Worker(self, lambda *_: import_model(task, folder), self.reload, self._messages.show_error, ended=ended)

    def run_if_automatic(self) -> None:
        if self.automatic.isChecked():
            self.run()

    def run(self) -> None:
        """Run the chosen model on the inputs that are shown."""
        if not self.model:
            return
        if self.worker:
            self._messages.show_notes(["A model is still running: press Run when it has finished."])
            return
        try:
            plan = self._plan(self.model)
        except UserError as error:
            self._messages.show_error(str(error))
            return
        if plan:
            self.runner.run(plan)

    def objection(self, model: Model) -> str:
        """Why a model cannot run on the selected item, or nothing."""
        try:
            self._plan(model)
        except UserError as error:
            return str(error)
        return ""

    def _plan(self, model: Model) -> Plan | None:
        """None while no patient is open. Raises `UserError` if the model does not fit."""
        task_of(model)  # refuses a model of a task that this version lacks
        patient = self._workspace.patient
        return plan_for(patient, model, self._workspace.machine_settings) if patient else None

    def _show_model(self) -> None:
        if not self.model:
            return
        card = self.model.metadata.card
        preferences.remember("model", self.model.name)
        self.about.setText(card.about)
        self.scores.setText("\n".join(score_lines(self.model)))
        self._score_box.setVisible(bool(self.scores.text()))
        _show_text(self.verdict, in_plain_words(card))
        self.limits.setText(f"Limits: {card.limits}" if card.limits else "")
        self._credit.setText(f"{card.credit}\n{card.licence}".strip())
        self._show_fit()
        self.chosen.emit()

    def _show_fit(self) -> None:
        """Show which models fit the selected item, and what the chosen one would run on."""
        patient = self._workspace.patient
        self.list.show_fit(self.objection)
        if not self.model:
            return
        self.settings.show_task(ALL_TASKS.get(self.model.metadata.task))
        self._show_choices(inputs_for(patient, self.model) if patient else None)
        self._plan_anew(self.model)

    def _follow_crosshair(self) -> None:
        if self._shown_plan and self._shown_plan.point:
            self._plan_anew(self._shown_plan.model)

    def _plan_anew(self, model: Model) -> None:
        try:
            self._show_plan(self._plan(model), "")
        except UserError as error:
            self._show_plan(None, str(error))

    def _show_choices(self, inputs: Inputs | None) -> None:
        self.picker.show_inputs(inputs)
        self.parameters.show_inputs(inputs)
        self.parameters_button.setVisible(bool(inputs and inputs.frames))

    def _show_plan(self, plan: Plan | None, objection: str) -> None:
        patient = self._workspace.patient
        names = [patient.dated_name(item) for item in plan.used] if patient and plan else []
        text = _inputs_text(names)
        if plan and plan.point:
            text += f"\naround {place_text(plan.items[0].volume, np.array(plan.point))}"
        _show_text(self.inputs, text)
        self.inputs.setToolTip(tooltip("\n".join(names)))
        _show_text(self.cautions, "\n".join(plan.cautions) if plan else "")
        _show_text(self.why_not, objection)
        self.parameters.verdict.setText(objection)
        self._shown_plan = plan
        self._show_buttons()

    def _show_buttons(self) -> None:
        self.run_button.setEnabled(self._shown_plan is not None and not self.worker)
        self.cancel_button.setEnabled(self.worker is not None)

    def _show_progress(self, share: float | None, text: str) -> None:
        self.progress.show_share(share)
        self.status.setText(text)


def _inputs_text(names: list[str]) -> str:
    if len(names) <= 1:
        return f"Runs on {names[0]}" if names else ""
    if len(names) > _MOST_INPUTS_LISTED:
        listed = names[: _MOST_INPUTS_LISTED - 1]
        return "\n".join(["Runs on", *listed, f"and {len(names) - len(listed)} more (hover to read)"])
    return "\n".join(["Runs on", *names])


def _show_text(line: QLabel, text: str) -> None:
    """Set a label's text, and give up its space while it has none."""
    line.setText(text)
    line.setVisible(bool(text))
