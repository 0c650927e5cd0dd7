"""A form made from a settings model."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QWidget
from superqt import QCollapsible

from mrigui.engine.settings import BASIC, Description, Settings, as_text
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import heading, label, tooltip
from mrigui.gui.widgets.layouts import column, holding

_SUGGESTIONS = {"device": ("auto", "cpu", "cuda", "mps")}
_ACRONYMS = {"ema": "EMA", "cpu": "CPU"}


class Choice(QComboBox):
    """A combo box that the wheel scrolls past, instead of changing it unnoticed."""

    def __init__(self, items: Sequence[str] = ()) -> None:
        super().__init__()
        self.addItems(items)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


def folded(title: str, content: QWidget) -> QCollapsible:
    box = QCollapsible(title, None, theme.icon("chevron-down", theme.MUTED), theme.icon("chevron-right", theme.MUTED))
    box.setDuration(0)
    box.toggleButton().setStyleSheet(
        f"text-align: left; border: none; background: none; padding: 2px 0; color: {theme.MUTED}"
    )
    for layout in (box.layout(), box.content().layout()):
        assert layout is not None
        layout.setContentsMargins(0, 0, 0, 0)
    box.addWidget(content)
    return box


class SettingsForm(QWidget):
    """Values stay text until `Settings.parse`, so a mistake gets the same sentence as on the command line."""

    edited = Signal()
    typing = Signal()
    """At each key, where `edited` waits for the field to be left."""

    def __init__(
        self,
        model: type[Settings],
        suggestions: Mapping[str, Sequence[str]] | None = None,
        leave_out: Sequence[str] = (),
        fold: bool = True,
    ) -> None:
        super().__init__()
        self.model = model
        self.editors: dict[str, QCheckBox | QComboBox | QLineEdit] = {}
        basic, advanced, group = QFormLayout(), QFormLayout(), BASIC
        for form in (basic, advanced):
            form.setContentsMargins(0, 0, 0, 0)
            form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for field in (field for field in model.described() if field.name not in leave_out):
            if fold and field.group != group:
                advanced.addRow(heading(group := field.group))
            editor = self.editors[field.name] = self._editor(field, {**_SUGGESTIONS, **(suggestions or {})})
            caption = label(_caption(field))
            for widget in (caption, editor):
                widget.setToolTip(tooltip(f"{field.name}: {field.full_help}"))
            (basic if group == BASIC else advanced).addRow(caption, editor)
        self.advanced = folded("Advanced", holding(advanced))
        self.setLayout(column(basic, self.advanced))
        self.advanced.setVisible(fold)
        self.show_settings(model())

    def _editor(
        self, field: Description, suggestions: Mapping[str, Sequence[str]]
    ) -> QCheckBox | QComboBox | QLineEdit:
        if field.type is bool:
            box = QCheckBox()
            box.clicked.connect(self.edited)
            return box
        if field.choices or field.name in suggestions:
            choice = Choice(field.choices or suggestions[field.name])
            choice.setEditable(not field.choices)
            choice.activated.connect(self.edited)
            choice.currentTextChanged.connect(self.typing)
            return choice
        line = QLineEdit()
        line.setPlaceholderText(as_text(field.default) or ("automatic" if field.unset else ""))
        line.editingFinished.connect(self.edited)
        line.textChanged.connect(self.typing)
        return line

    def suggest(self, name: str, items: Sequence[str]) -> None:
        choice = self.editors[name]
        assert isinstance(choice, QComboBox)
        typed = choice.currentText()
        choice.clear()
        choice.addItems(items)
        choice.setCurrentText(typed)

    def values(self) -> dict[str, object]:
        """A field that was emptied is left out, and so takes its default."""
        typed: dict[str, object] = {}
        for name, editor in self.editors.items():
            if isinstance(editor, QCheckBox):
                typed[name] = editor.isChecked()
            elif text := (editor.currentText() if isinstance(editor, QComboBox) else editor.text()).strip():
                typed[name] = text
        return typed

    def show_settings(self, settings: Settings) -> None:
        for name, editor in self.editors.items():
            value = getattr(settings, name)
            if isinstance(editor, QCheckBox):
                editor.setChecked(value)
            elif isinstance(editor, QComboBox):
                editor.setCurrentText(as_text(value))
            else:
                editor.setText(as_text(value))
                editor.setCursorPosition(0)


def _caption(field: Description) -> str:
    words = " ".join(_ACRONYMS.get(word, word) for word in field.name.split("_"))
    return words[0].upper() + words[1:] + (f" ({field.unit})" if field.unit not in ("", "min") else "")
