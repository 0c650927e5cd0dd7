"""The windows that open beside the main one."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QWidget

from mrigui.gui.archive.pacs_window import PacsWindow
from mrigui.gui.models.library_window import LibraryWindow
from mrigui.gui.models.model_panel import ModelPanel
from mrigui.gui.models.queue_window import QueueWindow
from mrigui.gui.scene import Scene
from mrigui.gui.shell.opener import Opener
from mrigui.gui.training.window import TrainingWindow
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Worker
from mrigui.tasks import load_own_file


class SideWindows:
    """The PACS, the model library, the queue and the training window, which is made only when it is asked for."""

    def __init__(
        self, main_window: QWidget, scene: Scene, models: ModelPanel, opener: Opener, messages: MessageBar
    ) -> None:
        self._main_window = main_window
        self._opener = opener
        self._messages = messages
        self._scene = scene
        self._models = models
        self.pacs = PacsWindow(main_window)
        self.library = LibraryWindow(main_window)
        self.library.changed.connect(models.reload)
        self.queue = QueueWindow(main_window, models)
        self.training: TrainingWindow | None = None

    def enqueue(self, paths: Sequence[Path]) -> None:
        self.queue.add(paths)
        self.queue.show()

    def show_library(self) -> None:
        self.library.refresh(self._models.model.name if self._models.model else "")
        self.library.show()

    def show_training(self) -> TrainingWindow:
        if not self.training:
            self.training = TrainingWindow()
            self._scene.moved_lately.connect(self.training.monitor.graphs.give_way)
            self.training.evaluation.case_opened.connect(self._show_case)
            self.training.model_listed.connect(self._models.reload)
        if self.training.isMinimized():
            self.training.showNormal()
        else:
            self.training.show()
        self.training.raise_()
        self.training.activateWindow()
        return self.training

    def _show_case(self, folder: Path) -> None:
        self._opener.open_paths([folder])
        self._main_window.raise_()
        self._main_window.activateWindow()

    def load_own_files(self, paths: Sequence[Path]) -> None:
        """Run Python files of the user's own, and offer their tasks and models."""

        def work(*_: object) -> None:
            for path in paths:
                load_own_file(path)

        def done(_: None) -> None:
            self._models.reload()
            if self.training:
                self.training.setup.add_new_tasks()
            self._messages.show_notes([f"{path.name} is loaded until mrigui closes." for path in paths])

        Worker(self._main_window, work, done, self._messages.show_error)

    def show_evaluation(self) -> None:
        self.show_training().show_evaluation(self._models.model)

    @property
    def is_training(self) -> bool:
        return self.training is not None and self.training.worker is not None

    def close_training(self) -> None:
        """Close the training window without asking. A run saves a checkpoint first."""
        if self.training:
            self.training.end_workers()
            self.training.close()
            self.training.deleteLater()
            self.training = None
