"""The form for the chosen model's settings. What is typed in it belongs to the patient on show."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QWidget

from mrigui.engine.setting_types import Meaning
from mrigui.engine.task import AnyTask
from mrigui.gui.widgets.forms import SettingsForm
from mrigui.gui.widgets.layouts import column
from mrigui.workspace.choices import TypedSettings
from mrigui.workspace.workspace import Workspace

_HAVE_OWN_CONTROLS = (Meaning.CHANNELS, Meaning.AXES, Meaning.SCAN_PARAMETERS)


class ModelSettings(QWidget):
    """Holds one form for each task, and shows one of them. The values themselves are the workspace's."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._forms: dict[str, SettingsForm] = {}
        self._task: AnyTask | None = None
        self._patient_id: str | None = None
        self._column = column()
        self.setLayout(self._column)

    @property
    def form(self) -> SettingsForm:
        assert self._task is not None
        return self._forms[self._task.name]

    def show_task(self, task: AnyTask | None) -> None:
        """Show a task's form with the values of the patient on show. While the user types in it, it is left alone."""
        patient = self._workspace.patient
        patient_id = patient.id if patient else None
        self.setEnabled(patient is not None)
        if task is self._task and patient_id == self._patient_id:
            return
        for form in self._forms.values():
            # A field that loses the focus reports its text, which is not meant for the next patient or task.
            with QSignalBlocker(form):
                form.hide()
        self._task = task
        self._patient_id = patient_id
        if not task:
            return
        if task.name not in self._forms:
            self._add_form(task)
        of_patient = patient.choices.settings.get(task.name, {}) if patient else {}
        self.form.show_values(of_patient | self._workspace.machine_settings)
        self.form.show()

    def _add_form(self, task: AnyTask) -> None:
        form = SettingsForm(task.inference_settings, leave_out=_set_elsewhere(task))
        form.edited.connect(self._take_values)
        form.typing.connect(self._take_values)
        self._forms[task.name] = form
        self._column.addWidget(form)

    def _take_values(self) -> None:
        patient = self._workspace.patient
        if not patient or not self._task or patient.id != self._patient_id:
            return
        machine_names = {field.name for field in self._task.inference_settings.described() if field.is_of_machine}
        of_machine = {
            name: value for name, value in self._workspace.machine_settings.items() if name not in machine_names
        }
        of_patient: TypedSettings = {}
        for name, value in self.form.values().items():
            assert isinstance(value, str | bool)
            if name in machine_names:
                of_machine[name] = value
            else:
                of_patient[name] = value
        self._workspace.set_choices(patient.choices.with_settings(self._task.name, of_patient))
        self._workspace.set_machine_settings(of_machine)


def _set_elsewhere(task: AnyTask) -> list[str]:
    """The names of the settings that the window has its own controls for."""
    names = [field.name for field in task.inference_settings.described() if field.meaning in _HAVE_OWN_CONTROLS]
    of_simulation = task.simulator.settings.model_fields if task.simulator else ()
    return [*names, *of_simulation]
