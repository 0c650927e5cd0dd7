"""Setting up a run: the task, its data and its settings."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFormLayout, QFrame, QLineEdit, QWidget

from mrigui.engine.control import Control
from mrigui.engine.setting_types import Meaning
from mrigui.engine.settings import DEFAULT_MINUTES, TrainingSettings
from mrigui.engine.task import AnyTask, DataSource, TrainingData
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import RunRequest, request_run, starting_model
from mrigui.errors import UserError
from mrigui.files import file_safe, home, unused
from mrigui.gui.training.data_check import DataCheck
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, heading, label, tooltip
from mrigui.gui.widgets.forms import Choice, SettingsForm
from mrigui.gui.widgets.layouts import STRETCH, column, row, scrolling
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Outcome, Worker, reporter
from mrigui.tasks import TASKS, find_task, list_models


class Setup(QWidget):
    checking = Signal()
    readiness_changed = Signal()

    def __init__(self, check: DataCheck, messages: MessageBar) -> None:
        super().__init__()
        self._check, self._messages = check, messages
        self.folder: Path | None = None
        self.validation: Path | None = None
        self.data: TrainingData | None = None
        self._checked_for: object = None
        self._job: Worker | None = None
        self._runs_folder = Path(preferences.text("runs_folder", str(home() / "runs")))
        self.tasks = Choice([task.title for task in TASKS.values()])
        self.tasks.currentIndexChanged.connect(self._show_task)
        self._help, self._folder_label = label(role="muted", wrap=True), label("Drop a data folder here", wrap=True)
        self._folder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.sample_button = button("Sample data", self.use_sample)
        zone = QFrame()
        zone.setObjectName("dropZone")
        zone.setLayout(
            column(self._folder_label, row(button("Choose…", self._ask_for_data), self.sample_button), margin=10)
        )
        self._validation_button = button("", self._toggle_validation)
        self.name, self._runs_button = QLineEdit(), button("", self._ask_for_runs_folder)
        places = QFormLayout()
        for caption, widget in {
            "Validation": self._validation_button,
            "Name": self.name,
            "Saved in": self._runs_button,
        }.items():
            places.addRow(label(caption), widget)
        self.forms = {name: SettingsForm(task.training_settings) for name, task in TASKS.items()}
        for form in self.forms.values():
            form.show_settings(form.model.parse({"minutes": DEFAULT_MINUTES}))
            form.edited.connect(self.check_data)
        files = row(button("Load settings…", self._ask_to_load), button("Save settings…", self._ask_to_save))
        top = (heading("Task"), self.tasks, self._help, zone, places, heading("Settings"))
        self.setLayout(column(scrolling(column(*top, *self.forms.values(), files, STRETCH, margin=8))))
        self._show_task()

    @property
    def task(self) -> AnyTask:
        return list(TASKS.values())[self.tasks.currentIndex()]

    @property
    def form(self) -> SettingsForm:
        return self.forms[self.task.name]

    def _settings(self) -> TrainingSettings:
        settings: TrainingSettings = self.task.training_settings.parse(self.form.values())
        return settings

    def request(self) -> tuple[RunRequest, TrainingData | None]:
        """A new run, with its data if that was checked for these settings. Raises `UserError`."""
        settings, name = self._settings(), self.name.text().strip() or self.name.placeholderText()
        folder = self._runs_folder / file_safe(name)
        if any(folder.glob("checkpoints/*")):
            raise UserError(f"There is a run named {name} already: choose another name, or resume it under Past runs.")
        request = request_run(
            folder, Config(settings.stored(), self.task.name, self.folder, self.validation), find_task
        )
        return request, self.data if self._checked_for == self._data_key(settings) else None

    def refresh(self) -> None:
        """After the runs or the models have changed."""
        models = list_models()[0]
        tunable = [model.name for model in models if model.path and model.metadata.task == self.task.name]
        self.form.suggest(Meaning.MODEL, ["", *tunable])
        taken = [*(path.name for path in self._runs_folder.glob("*")), *(model.name for model in models)]
        self.name.setPlaceholderText(unused(f"my-{self.task.name}", taken))
        self._validation_button.setText(f"{_short(self.validation)}  ✕" if self.validation else "Split by subject")
        self._validation_button.setToolTip(
            tooltip(str(self.validation or "Choose a folder of validation cases instead"))
        )
        self._runs_button.setText(_short(self._runs_folder))
        self._runs_button.setToolTip(tooltip(str(self._runs_folder)))

    def _show_task(self) -> None:
        self._help.setText(self.task.data_help)
        for form in self.forms.values():
            form.setVisible(form is self.form)
        self.refresh()
        self.check_data()

    def _ask_for_data(self) -> None:
        preferences.ask_folder(self, "Choose the training data", "data", self.use_folder)

    def _toggle_validation(self) -> None:
        def use(folder: Path | None) -> None:
            self.validation = folder
            self.refresh()
            self.check_data()

        use(None) if self.validation else preferences.ask_folder(self, "Choose the validation data", "data", use)

    def _ask_for_runs_folder(self) -> None:
        def use(folder: Path) -> None:
            self._runs_folder = folder
            preferences.remember("runs_folder", str(folder))
            self.refresh()

        preferences.ask_folder(self, "Choose where runs are saved", "runs", use)

    def use_folder(self, folder: Path) -> None:
        self.folder, self._checked_for = folder, None
        self._folder_label.setText(_short(folder))
        self._folder_label.setToolTip(tooltip(str(folder)))
        self.check_data()

    def use_sample(self) -> None:
        task = self.task
        self._begin(
            "Generating synthetic heads…",
            lambda *_: task.write_sample_data(home() / "sample" / task.name),
            self.use_folder,
        )

    def _data_key(self, settings: TrainingSettings) -> object:
        """What the checked data depends on: not the engine's own settings, apart from the split and the model."""
        unrelated = {field.name for field in TrainingSettings.described() if field.group != "Data"}
        unrelated.discard(TrainingSettings.name_of(Meaning.MODEL) or "")
        return self.task.name, self.folder, self.validation, settings.model_dump(exclude=unrelated)

    def check_data(self) -> None:
        try:
            settings = self._settings()
            start = starting_model(self.task, settings)
        except UserError as error:
            self._messages.show_error(str(error))
            return
        self._messages.clear_errors()
        if not self.folder or self._checked_for == self._data_key(settings):
            return
        task, source = self.task, DataSource(self.folder, self.validation, start)
        self._checked_for = self._data_key(settings)

        def work(control: Control, emit: Emit) -> TrainingData:
            from mrigui.engine.training.trainer import warm_up

            warm_up()  # now, while the user waits anyway: imports make the viewer stutter
            data: TrainingData = task.load_data(source, settings, reporter(control, emit))
            return data

        def done(data: TrainingData) -> None:
            self.data = data
            self._check.show_report(data.report)
            self.readiness_changed.emit()

        self._begin("Checking the data…", work, done)

    def _begin(self, text: str, work: Callable[[Control, Emit], Outcome], done: Callable[[Outcome], None]) -> None:
        def failed(message: str) -> None:
            self._check.show_text("This folder cannot be trained on.")
            self._messages.show_error(message)

        if self._job:
            self._job.abandon()
        self.data = None
        self._check.show_text(text)
        self._job = Worker(self, work, done, failed, self._check.summary.setText)
        self.checking.emit()
        self.readiness_changed.emit()

    def _ask_to_load(self) -> None:
        preferences.ask_files(self, "Load settings", "settings", "*.toml", lambda paths: self.load_settings(paths[0]))

    def load_settings(self, path: Path) -> None:
        try:
            config = Config.read(path)
            task = find_task(config.task) if config.task else self.task
            self.forms[task.name].show_settings(task.training_settings.parse(config.settings))
        except UserError as error:
            self._messages.show_error(str(error))
            return
        self.validation = config.validation or self.validation
        self.tasks.setCurrentText(task.title)
        self.refresh()
        self.use_folder(config.data) if config.data else self.check_data()

    def _ask_to_save(self) -> None:
        preferences.ask_to_save(self, "Save settings", "settings", self.task.name, ".toml", self.save_settings)

    def save_settings(self, path: Path) -> None:
        try:
            Config(self._settings().stored(), self.task.name, self.folder, self.validation).write(path)
        except UserError as error:
            self._messages.show_error(str(error))


def _short(path: Path) -> str:
    text = "/".join(path.parts[-2:])
    return (text if len(text) <= 26 else f"…{text[-25:]}").replace("&", "&&")
