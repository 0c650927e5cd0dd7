"""The list of models, with those that fit the selected item first."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from mrigui.engine.models import Model
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import tooltip
from mrigui.tasks import ALL_TASKS

_VISIBLE_LINES = 6
_WIDEST_NAME = 150
_DOES_NOT_FIT = "does not fit"
_NAME, _REMARK, _RANK = range(3)


class ModelList(QTreeWidget):
    """One line for each model: its name, and its task or that it does not fit. The panel has room for the reason."""

    def __init__(self) -> None:
        super().__init__()
        self._models: dict[QTreeWidgetItem, Model] = {}
        self.setAccessibleName("Models")
        self.setColumnCount(3)
        self.hideColumn(_RANK)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    @property
    def chosen(self) -> Model | None:
        return next((model for line, model in self._models.items() if line is self.currentItem()), None)

    def show_models(self, models: Sequence[Model], chosen: Model) -> None:
        with QSignalBlocker(self):
            self._models = {}  # before their lines are destroyed
            self.clear()
            self._models = {QTreeWidgetItem(self, [model.name]): model for model in models}
            self.setCurrentItem(next(line for line, model in self._models.items() if model is chosen))
        self.setColumnWidth(_NAME, min(self.sizeHintForColumn(_NAME), _WIDEST_NAME))
        self.setColumnWidth(_REMARK, 1)  # the last one stretches
        self.setFixedHeight(_VISIBLE_LINES * self.sizeHintForRow(0) + 2 * self.frameWidth())

    def show_fit(self, objection_to: Callable[[Model], str]) -> None:
        """Grey out the models that do not fit, and move them to the end."""
        for line, model in self._models.items():
            objection = objection_to(model)
            task = ALL_TASKS.get(model.metadata.task)
            line.setText(_REMARK, _DOES_NOT_FIT if objection or not task else task.title)
            line.setText(_RANK, _rank(model, fits=not objection))
            about = f"{model.name} ({model.source}): {model.metadata.card.about}"
            for place, colour in ((_NAME, theme.TEXT), (_REMARK, theme.MUTED)):
                line.setForeground(place, QColor(theme.FAINT if objection else colour))
                line.setToolTip(place, tooltip(objection or about))
        self.sortItems(_RANK, Qt.SortOrder.AscendingOrder)
        self.scrollTo(self.currentIndex())


def first_listed(models: Sequence[Model]) -> Model:
    """The model that heads the list while all of them fit."""
    return min(models, key=lambda model: _rank(model, fits=True))


def _rank(model: Model, fits: bool) -> str:
    """Text that sorts by fit, then by task, then trained models before methods, then by name."""
    task_place = list(ALL_TASKS).index(model.metadata.task) if model.metadata.task in ALL_TASKS else 0
    is_method = model.path is None
    return f"{not fits:d} {task_place:03} {is_method:d} {model.name}"
