"""The models, with those that fit the scan on show first."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from mrigui.engine.models import Model
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import tooltip
from mrigui.tasks import TASKS

_VISIBLE_ROWS = 6
_NAME, _REMARK, _RANK = range(3)


class ModelList(QTreeWidget):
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
        return next((model for item, model in self._models.items() if item is self.currentItem()), None)

    def show_models(self, models: Sequence[Model], chosen: Model) -> None:
        with QSignalBlocker(self):
            self._models = {}
            self.clear()
            self._models = {QTreeWidgetItem(self, [model.name]): model for model in models}
            self.setCurrentItem(next(item for item, model in self._models.items() if model is chosen))
        self.setColumnWidth(_NAME, min(self.sizeHintForColumn(_NAME), 150))
        self.setColumnWidth(_REMARK, 1)  # the last one stretches
        self.setFixedHeight(_VISIBLE_ROWS * self.sizeHintForRow(0) + 2 * self.frameWidth())

    def show_fit(self, objection_to: Callable[[Model], str], scan: str) -> None:
        for item, model in self._models.items():
            objection, task = objection_to(model), TASKS.get(model.metadata.task)
            item.setText(_REMARK, objection.removeprefix(f"{scan} ") or (task.title if task else ""))
            place = list(TASKS.values()).index(task) if task else 0
            item.setText(_RANK, f"{bool(objection):d} {place:03} {not model.path:d} {model.name}")
            for place, colour in ((_NAME, theme.TEXT), (_REMARK, theme.MUTED)):
                item.setForeground(place, QColor(theme.FAINT if objection else colour))
                item.setToolTip(
                    place, tooltip(objection or f"{model.name} ({model.source}): {model.metadata.card.about}")
                )
        self.sortItems(_RANK, Qt.SortOrder.AscendingOrder)
        self.scrollTo(self.currentIndex())
