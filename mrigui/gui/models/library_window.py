"""The model library: each model's card, and importing, exporting, renaming and deleting."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QPlainTextEdit, QWidget

from mrigui.engine import library
from mrigui.engine.models import SUFFIX, Model, loaded
from mrigui.errors import UserError
from mrigui.gui.models.cards import card_text
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.messages import MessageBar, confirm
from mrigui.gui.widgets.workers import Worker
from mrigui.tasks import ALL_TASKS, install_model, list_models, task_of


class LibraryWindow(QDialog):
    """The dialog that lists the models, shows their cards, and imports, exports, renames and deletes them."""

    changed = Signal(str)
    """The library has changed. It carries the name of the imported or renamed model, or nothing after a deletion."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Model library")
        self.resize(860, 520)
        self._models: list[Model] = []
        self.messages = MessageBar()
        self.list = QListWidget()
        self.list.setFixedWidth(210)
        self.list.currentRowChanged.connect(self._show_model)
        self.card = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.name = QLineEdit()
        self.name.setAccessibleName("Name")
        self.name.returnPressed.connect(self._rename)
        self.status = label(role="muted")
        self.rename_button = button("Rename", self._rename)
        self.delete_button = button("Delete", self._delete)
        self.import_button = button("Import…", self._ask_to_import)
        self.export_button = button("Export…", partial(self._ask_to_export, SUFFIX))
        self.onnx_button = button("Export as ONNX…", partial(self._ask_to_export, ".onnx"))
        actions = row(
            self.import_button,
            self.export_button,
            self.onnx_button,
            self.status,
            STRETCH,
            self.name,
            self.rename_button,
            self.delete_button,
        )
        self.setLayout(column(self.messages, row(self.list, self.card), actions, margin=10))

    @property
    def model(self) -> Model:
        """The selected model."""
        return self._models[self.list.currentRow()]

    def refresh(self, choose: str = "") -> None:
        """List the models again, and select the one named `choose`, or else the first."""
        self.list.clear()
        self._models, _ = list_models()
        names = [model.name for model in self._models]
        self.list.addItems(names)
        self.list.setCurrentRow(names.index(choose) if choose in names else 0)

    def _show_model(self, index: int) -> None:
        if index < 0:
            return
        model = self.model
        task = ALL_TASKS.get(model.metadata.task)
        try:
            # Training may have replaced the file since it was listed, and the card must be that of the hash.
            self.card.setPlainText(card_text(loaded(model)))
        except UserError as error:
            self.card.setPlainText(str(error))
        self.name.setText(model.name)
        self.status.clear()
        for control in (self.name, self.rename_button, self.delete_button):
            control.setEnabled(model.source == "trained")
        self.export_button.setEnabled(model.path is not None)
        self.onnx_button.setEnabled(bool(model.path and task and task.network_inputs(model)))

    def _change(self, work: Callable[[], str | None]) -> None:
        """Change the library on a worker. `work` returns the name of the model to select afterwards, if any."""

        def done(name: str | None) -> None:
            self.refresh(name or "")
            self.changed.emit(name or "")

        self.messages.clear()
        Worker(self, lambda *_: work(), done, self.messages.show_error)

    def _ask_to_import(self) -> None:
        preferences.ask_files(self, "Import models", "models", f"Models (*{SUFFIX})", self._import)

    def _import(self, paths: list[Path]) -> None:
        def install() -> str:
            names = [install_model(path) for path in paths]
            return names[-1]

        self._change(install)

    def _rename(self) -> None:
        self._change(partial(library.rename_model, self.model, self.name.text()))

    def _delete(self) -> None:
        detail = "If you still have the run that trained this model, its folder keeps a copy."
        if confirm(self, f"Delete {self.model.name}?", detail, "Delete"):
            self._change(partial(library.delete_model, self.model))

    def _ask_to_export(self, suffix: str) -> None:
        model = self.model
        preferences.ask_to_save(self, "Export the model", "models", model.name, suffix, partial(self._export, model))

    def _export(self, model: Model, target: Path) -> None:
        def work(*_: object) -> None:
            from mrigui.workflow.exporting import export_model

            export_model(task_of(model), model, target)

        def failed(text: str) -> None:
            self.status.clear()
            self.messages.show_error(text)

        self.messages.clear()
        self.status.setText("Exporting…")
        Worker(self, work, lambda _: self.status.setText("Exported."), failed)
