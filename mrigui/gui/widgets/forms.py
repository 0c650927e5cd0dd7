"""A form made from a settings model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QWidget
from superqt import QCollapsible

from mrigui.engine.own_code import Reference, likely_name
from mrigui.engine.setting_types import Meaning
from mrigui.engine.settings import BASIC, Description, Settings, as_text
from mrigui.gui.widgets import preferences, theme
from mrigui.gui.widgets.basics import heading, label, tooltip
from mrigui.gui.widgets.layouts import column, holding

Editor = QCheckBox | QComboBox | QLineEdit

# A setting with one of these meanings gets a list to choose from, and can still be typed. Models are added later.
_SUGGESTIONS: dict[Meaning, tuple[str, ...]] = {Meaning.DEVICE: ("auto", "cpu", "cuda", "mps"), Meaning.MODEL: ()}
_ACRONYMS = {"ema": "EMA", "cpu": "CPU"}
# The characters that fit in a field of a side panel. The tooltip always has the whole text.
_LONGEST_PLACEHOLDER = 26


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
    """Make a box that hides `content` until its title is clicked."""
    open_icon = theme.icon("chevron-down", theme.MUTED)
    closed_icon = theme.icon("chevron-right", theme.MUTED)
    box = QCollapsible(title, None, open_icon, closed_icon)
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
    """A form with one field for each setting of a settings model.

    Values stay text until `Settings.parse`, so a mistake gets the same sentence as on the command line.
    With `fold`, all but the basic settings are folded away under "Advanced".
    """

    edited = Signal()
    """The user has finished changing a field."""
    typing = Signal()
    """A field's text has changed. It comes at each key, whereas `edited` waits for the field to be left."""

    def __init__(self, model: type[Settings], *, leave_out: Sequence[str] = (), fold: bool = True) -> None:
        super().__init__()
        self.model = model
        self.editors: dict[str, Editor] = {}
        self._fields = [field for field in model.described() if field.name not in leave_out]
        basic = _form_layout()
        advanced = _form_layout()
        group = BASIC
        for field in self._fields:
            if fold and field.group != group:
                group = field.group
                advanced.addRow(heading(group))
            self._add_row(basic if group == BASIC else advanced, field)
        self.advanced = folded("Advanced", holding(advanced))
        self.setLayout(column(basic, self.advanced))
        self.advanced.setVisible(fold)
        self.show_values({})

    def values(self) -> dict[str, object]:
        """Return what is typed in each field. A field that was emptied is left out, and so takes its default."""
        typed = {name: _value_in(editor) for name, editor in self.editors.items()}
        return {name: value for name, value in typed.items() if value != ""}

    def show_values(self, values: Mapping[str, object]) -> None:
        """Show values as `values()` returns them, valid or not, and the default in every other field.

        It emits no signal. A fixed list that lacks the value shows the default too.
        """
        with QSignalBlocker(self):
            for field in self._fields:
                editor = self.editors[field.name]
                _show_value(editor, field.default)
                if field.name in values:
                    _show_value(editor, values[field.name])

    def show_settings(self, settings: Settings) -> None:
        """Show settings that have been parsed. It emits `typing` for each text that changes."""
        for name, editor in self.editors.items():
            _show_value(editor, getattr(settings, name))

    def suggest(self, meaning: Meaning, items: Sequence[str]) -> None:
        """Offer `items` in the list of each setting that has this meaning. What is typed there stays."""
        for field in self._fields:
            if field.meaning is meaning:
                choice = self.editors[field.name]
                assert isinstance(choice, QComboBox)
                typed = choice.currentText()
                choice.clear()
                choice.addItems(items)
                choice.setCurrentText(typed)

    def _add_row(self, layout: QFormLayout, field: Description) -> None:
        editor = self._make_editor(field)
        caption = label(_caption(field))
        for widget in (caption, editor):
            widget.setToolTip(tooltip(f"{field.name}: {field.full_help}"))
        layout.addRow(caption, editor)
        self.editors[field.name] = editor

    def _make_editor(self, field: Description) -> Editor:
        if field.type is bool:
            box = QCheckBox()
            box.clicked.connect(self.edited)
            return box
        if field.choices:
            return self._make_choice(field.choices)
        line = QLineEdit(placeholderText=_placeholder(field))
        line.editingFinished.connect(self.edited)
        if field.meaning in _SUGGESTIONS:
            choice = self._make_choice(_SUGGESTIONS[field.meaning])
            choice.setLineEdit(line)
            return choice
        line.textChanged.connect(self.typing)
        if field.meaning is Meaning.CODE:
            self._offer_python_files(line)
        return line

    def _offer_python_files(self, line: QLineEdit) -> None:
        """Give a field a button that fills in a file, and the name in it that is likely to be meant."""

        def fill_in(files: list[Path]) -> None:
            line.setText(str(Reference(str(files[0]), likely_name(files[0]))))
            self.edited.emit()

        icon = theme.icon("folder-open-outline", theme.MUTED)
        action = line.addAction(icon, QLineEdit.ActionPosition.TrailingPosition)
        action.triggered.connect(
            lambda: preferences.ask_files(self, "Choose your Python file", "code", "*.py", fill_in)
        )

    def _make_choice(self, items: Sequence[str]) -> Choice:
        choice = Choice(items)
        choice.activated.connect(self.edited)
        choice.currentTextChanged.connect(self.typing)
        return choice


def _form_layout() -> QFormLayout:
    layout = QFormLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


def _value_in(editor: Editor) -> bool | str:
    if isinstance(editor, QCheckBox):
        return editor.isChecked()
    if isinstance(editor, QComboBox):
        return editor.currentText().strip()
    return editor.text().strip()


def _show_value(editor: Editor, value: object) -> None:
    text = as_text(value)
    if isinstance(editor, QCheckBox):
        editor.setChecked(text.lower() == as_text(True))
    elif isinstance(editor, QComboBox):
        editor.setCurrentText(text)
    else:
        editor.setText(text)
        editor.setCursorPosition(0)


def _placeholder(field: Description) -> str:
    """Say what an empty field stands for: the default, or what the app chooses while the setting is unset."""
    if default := as_text(field.default):
        return default
    return field.unset if len(field.unset) <= _LONGEST_PLACEHOLDER else "automatic"


def _caption(field: Description) -> str:
    words = " ".join(_ACRONYMS.get(word, word) for word in field.name.split("_"))
    caption = words[0].upper() + words[1:]
    # A setting in minutes is named so already.
    return caption if field.unit in ("", "min") else f"{caption} ({field.unit})"
