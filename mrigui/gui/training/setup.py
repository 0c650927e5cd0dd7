"""Setting up a run: the task, its data and its settings."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFormLayout, QFrame, QLineEdit, QWidget

from mrigui.engine.control import Control
from mrigui.engine.setting_types import Meaning
from mrigui.engine.settings import DEFAULT_MINUTES, TrainingSettings
from mrigui.engine.task import AnyTask, DataSource, TrainingData
from mrigui.engine.training.config import Config
from mrigui.engine.training.path_settings import with_absolute_paths
from mrigui.engine.training.runs import Run, RunRequest, request_run, starting_model
from mrigui.errors import UserError
from mrigui.files import file_safe, home, unused
from mrigui.gui.training.data_check import DataCheck
from mrigui.gui.training.sweep_form import SweepForm
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, heading, label, tooltip
from mrigui.gui.widgets.forms import Choice, SettingsForm
from mrigui.gui.widgets.layouts import STRETCH, column, row, scrolling
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Outcome, Worker, reporter
from mrigui.tasks import TASKS, find_task, list_models
from mrigui.workflow.sweeps.plan import Sweep, plan_sweep

_LONGEST_PATH_TEXT = 26


@dataclass(frozen=True)
class _DataKey:
    """All that the checked data depends on. While it stays the same, the data need not be read again."""

    task: str
    folder: Path | None
    validation: Path | None
    settings: dict[str, Any]


class Setup(QWidget):
    """The New run tab: the task, its data, its settings and the run's name.

    It reads the data on a worker whenever that could have changed, and shows the outcome in `check`.
    """

    checking = Signal()
    """A worker has begun to generate or to check data."""
    readiness_changed = Signal()
    """`data` has come or gone."""

    def __init__(self, check: DataCheck, messages: MessageBar) -> None:
        super().__init__()
        self._check = check
        self._messages = messages
        self.folder: Path | None = None
        self.validation: Path | None = None
        """The user's own validation folder. Without one, the data is split by subject."""
        self.data: TrainingData | None = None
        """The data, once it has passed the check."""
        self._checked_for: _DataKey | None = None
        self._worker: Worker | None = None
        self._runs_folder = Path(preferences.text("runs_folder", str(home() / "runs")))
        self.tasks = Choice()
        self._help = label(role="muted", wrap=True)
        self._folder_label = label("Drop a data folder or a CSV manifest here", wrap=True)
        self.sample_button = button("Sample data", self.use_sample)
        self._validation_button = button("", self._toggle_validation)
        self.name = QLineEdit()
        self._runs_button = button("", self._ask_for_runs_folder)
        self.forms: dict[str, SettingsForm] = {}
        self._forms_place = column()
        self.add_new_tasks()
        self.sweep = SweepForm()
        self.tasks.currentIndexChanged.connect(self._show_task)
        self._lay_out()
        self._show_task()

    def _lay_out(self) -> None:
        self._folder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        manifest_button = button("CSV…", lambda: preferences.ask_manifest(self, self.use_folder))
        data_buttons = row(button("Folder…", self._ask_for_data), manifest_button, self.sample_button)
        drop_zone = QFrame()
        drop_zone.setObjectName("dropZone")
        drop_zone.setLayout(column(self._folder_label, data_buttons, margin=10))
        places = QFormLayout()
        places.addRow(label("Validation"), self._validation_button)
        places.addRow(label("Name"), self.name)
        places.addRow(label("Saved in"), self._runs_button)
        file_buttons = row(button("Load settings…", self._ask_to_load), button("Save settings…", self._ask_to_save))
        contents = column(
            heading("Task"),
            self.tasks,
            self._help,
            drop_zone,
            places,
            heading("Settings"),
            self._forms_place,
            self.sweep,
            file_buttons,
            STRETCH,
            margin=8,
        )
        self.setLayout(column(scrolling(contents)))

    def add_new_tasks(self) -> None:
        """Offer the tasks that have no form yet. The user's own can be loaded at any time, and again once edited."""
        for name, task in TASKS.items():
            old = self.forms.get(name)
            if old and old.model is task.training_settings:
                continue
            form = SettingsForm(task.training_settings)
            form.show_values(old.values() if old else {"minutes": DEFAULT_MINUTES})
            form.edited.connect(self.check_data)
            self.forms[name] = form
            self._forms_place.addWidget(form)
            if old:
                old.deleteLater()
            else:
                self.tasks.addItem(task.title)
            form.setVisible(name == self.task.name)

    @property
    def task(self) -> AnyTask:
        """The selected task."""
        return list(TASKS.values())[self.tasks.currentIndex()]

    @property
    def form(self) -> SettingsForm:
        """The selected task's form."""
        return self.forms[self.task.name]

    def request(self) -> tuple[RunRequest, TrainingData | None]:
        """Ask for a new run as it is set up here, or raise `UserError`.

        The data is returned too, if it was checked for these very settings.
        """
        settings = self._settings()
        request = request_run(self._new_folder(), self._config(settings), find_task)
        is_checked = self._checked_for == self._data_key(settings)
        return request, self.data if is_checked else None

    def planned_sweep(self) -> Sweep:
        """Plan the sweep that is set up here, or raise `UserError`."""
        config = self._config(self._settings())
        config.settings.update(self.sweep.settings())
        return plan_sweep(self._new_folder(), config, self.sweep.variations())

    def _new_folder(self) -> Path:
        name = self.name.text().strip() or self.name.placeholderText()
        folder = self._runs_folder / file_safe(name)
        if Run(folder).checkpoint_files() or Run(folder).trained_model() or Sweep.at(folder):
            raise UserError(f"There is a run named {name} already: choose another name, or resume it under Past runs.")
        return folder

    def refresh(self) -> None:
        """Show the folders, the models to start from and the suggested name again, after any of them has changed."""
        models, _ = list_models()
        tunable = [model.name for model in models if model.path and model.metadata.task == self.task.name]
        self.form.suggest(Meaning.MODEL, ["", *tunable])
        run_names = [path.name for path in self._runs_folder.glob("*")]
        model_names = [model.name for model in models]
        self.name.setPlaceholderText(unused(f"my-{self.task.name}", run_names + model_names))
        if self.validation:
            self._validation_button.setText(f"{_short(self.validation)}  ✕")
            self._validation_button.setToolTip(tooltip(str(self.validation)))
        else:
            self._validation_button.setText("Split by subject")
            self._validation_button.setToolTip(tooltip("Click to choose a folder of validation cases instead."))
        self._runs_button.setText(_short(self._runs_folder))
        self._runs_button.setToolTip(tooltip(str(self._runs_folder)))

    def use_folder(self, folder: Path) -> None:
        """Take this folder as the training data, and check it."""
        self.folder = folder
        self._checked_for = None
        self._folder_label.setText(_short(folder).replace("&&", "&"))  # a label has no shortcut to escape
        self._folder_label.setToolTip(tooltip(str(folder)))
        self.check_data()

    def use_sample(self) -> None:
        """Generate the task's sample data, and take that as the training data."""
        task = self.task
        folder = home() / "sample" / task.name
        self._start_worker("Generating synthetic heads…", lambda *_: task.write_sample_data(folder), self.use_folder)

    def check_data(self) -> None:
        """Check the settings, then read the data on a worker unless it was read for the same settings before."""
        try:
            settings = self._settings()
            start = starting_model(self.task, settings)
        except UserError as error:
            self._messages.show_error(str(error))
            return
        self._messages.clear_errors()
        key = self._data_key(settings)
        if not self.folder or self._checked_for == key:
            return
        self._checked_for = key
        task = self.task
        source = DataSource(self.folder, self.validation, start)

        def work(control: Control, emit: Emit) -> TrainingData:
            from mrigui.engine.training.trainer import warm_up

            warm_up()  # now, while the user waits anyway: imports make the viewer stutter
            data: TrainingData = task.load_data(source, settings, reporter(control, emit))
            return data

        self._start_worker("Checking the data…", work, self._take_data)

    def load_settings(self, path: Path) -> None:
        """Set the run up from a TOML file: its settings, and its task and folders where it names them."""
        try:
            config = Config.read(path)
            task = find_task(config.task) if config.task else self.task
            values = with_absolute_paths(config.settings, task.training_settings, path.parent)
            self.forms[task.name].show_settings(task.training_settings.parse(values))
        except UserError as error:
            self._messages.show_error(str(error))
            return
        self.validation = config.validation or self.validation
        self.tasks.setCurrentText(task.title)
        self.refresh()
        if config.data:
            self.use_folder(config.data)
        else:
            self.check_data()

    def save_settings(self, path: Path) -> None:
        """Write the task, the folders and the settings to a TOML file, which `mrigui train --config` takes too."""
        try:
            self._config(self._settings()).write(path)
        except UserError as error:
            self._messages.show_error(str(error))

    def _settings(self) -> TrainingSettings:
        settings: TrainingSettings = self.task.training_settings.parse(self.form.values())
        return settings

    def _config(self, settings: TrainingSettings) -> Config:
        values = with_absolute_paths(settings.stored(), type(settings), Path())
        return Config(values, self.task.name, self.folder, self.validation)

    def _data_key(self, settings: TrainingSettings) -> _DataKey:
        # Of the engine's own settings, only the split and the model to start from bear on the data.
        unrelated = {
            field.name
            for field in TrainingSettings.described()
            if field.group != "Data" and field.meaning is not Meaning.MODEL
        }
        return _DataKey(self.task.name, self.folder, self.validation, settings.model_dump(exclude=unrelated))

    def _start_worker(
        self, waiting_text: str, work: Callable[[Control, Emit], Outcome], done: Callable[[Outcome], None]
    ) -> None:
        """Drop the data, and start `work` in place of whatever is under way."""
        if self._worker:
            self._worker.abandon()
        self.data = None
        self._check.show_text(waiting_text)
        self._worker = Worker(self, work, done, self._refuse_data, self._check.summary.setText)
        self.checking.emit()
        self.readiness_changed.emit()

    def _take_data(self, data: TrainingData) -> None:
        self.data = data
        self._check.show_report(data.report)
        self.readiness_changed.emit()

    def _refuse_data(self, message: str) -> None:
        self._check.show_text("This data cannot be used for training.")
        self._messages.show_error(message)

    def _show_task(self) -> None:
        self._help.setText(self.task.data_help)
        for form in self.forms.values():
            form.setVisible(form is self.form)
        self.refresh()
        self.check_data()

    def _ask_for_data(self) -> None:
        preferences.ask_folder(self, "Choose the training data", "data", self.use_folder)

    def _toggle_validation(self) -> None:
        if self.validation:
            self._use_validation(None)
        else:
            preferences.ask_folder(self, "Choose the validation data", "data", self._use_validation)

    def _use_validation(self, folder: Path | None) -> None:
        self.validation = folder
        self.refresh()
        self.check_data()

    def _ask_for_runs_folder(self) -> None:
        preferences.ask_folder(self, "Choose where runs are saved", "runs", self._use_runs_folder)

    def _use_runs_folder(self, folder: Path) -> None:
        self._runs_folder = folder
        preferences.remember("runs_folder", str(folder))
        self.refresh()

    def _ask_to_load(self) -> None:
        preferences.ask_files(self, "Load settings", "settings", "*.toml", lambda paths: self.load_settings(paths[0]))

    def _ask_to_save(self) -> None:
        preferences.ask_to_save(self, "Save settings", "settings", self.task.name, ".toml", self.save_settings)


def _short(path: Path) -> str:
    """Give the end of a path, short enough for a button."""
    text = "/".join(path.parts[-2:])
    if len(text) > _LONGEST_PATH_TEXT:
        text = "…" + text[1 - _LONGEST_PATH_TEXT :]
    return text.replace("&", "&&")  # a single & would mark a keyboard shortcut
