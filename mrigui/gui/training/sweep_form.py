"""The part of the New run tab that turns one run into a sweep."""

from PySide6.QtWidgets import QFormLayout, QLineEdit, QPlainTextEdit, QWidget

from mrigui.gui.widgets.basics import label, tooltip
from mrigui.gui.widgets.forms import folded
from mrigui.gui.widgets.layouts import column, holding
from mrigui.workflow.sweeps.plan import device_names, variations


class SweepForm(QWidget):
    """The folds, the varied settings and the devices of a sweep. While the first two are empty, there is none."""

    def __init__(self) -> None:
        super().__init__()
        self.folds = QLineEdit(placeholderText="one split")
        self.folds.setToolTip(tooltip("Cross-validate in this many folds, by subject."))
        self.varied = QPlainTextEdit(placeholderText="learning_rate=0.002,0.01")
        self.varied.setToolTip(
            tooltip("One setting on each line, with the values to try. Each combination is trained.")
        )
        self.varied.setFixedHeight(64)
        self.varied.setTabChangesFocus(True)
        self.varied.setAcceptDrops(False)
        self.devices = QLineEdit(placeholderText="one after another")
        self.devices.setToolTip(tooltip("With cuda:0, cuda:1, each of these devices trains one run at a time."))
        fields = QFormLayout()
        fields.setContentsMargins(0, 0, 0, 0)
        fields.addRow(label("Folds"), self.folds)
        fields.addRow(label("Vary"), self.varied)
        fields.addRow(label("Devices"), self.devices)
        self.box = folded("Sweep", holding(fields))
        self.setLayout(column(self.box))

    @property
    def is_used(self) -> bool:
        return bool(self.folds.text().strip() or self.varied.toPlainText().strip())

    def settings(self) -> dict[str, object]:
        """What it adds to the settings of every run."""
        return {"folds": self.folds.text()} if self.folds.text().strip() else {}

    def variations(self) -> dict[str, list[str]]:
        """The values of each varied setting. Raises `UserError` for a line that gives none."""
        return variations(line for line in self.varied.toPlainText().splitlines() if line.strip())

    def device_names(self) -> list[str]:
        return device_names(self.devices.text())
