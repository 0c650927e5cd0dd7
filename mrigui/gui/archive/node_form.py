"""The form for one node, which shows only the fields that its protocol needs."""

from collections.abc import Mapping
from functools import partial
from typing import cast

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QWidget

from mrigui.clinic.archive.node import Node, Protocol
from mrigui.clinic.archive.secrets import Secret
from mrigui.engine.setting_types import Meaning
from mrigui.engine.settings import as_text
from mrigui.gui.widgets import preferences, theme
from mrigui.gui.widgets.basics import label, tooltip
from mrigui.gui.widgets.forms import Choice

Draft = dict[str | Secret, object]
"""What is typed for a node, valid or not: its settings by name, and any new secrets."""

_PROTOCOLS: dict[Protocol, str] = {"c-get": "DICOM, with C-GET", "c-move": "DICOM, with C-MOVE", "dicomweb": "DICOMweb"}
_CAPTIONS: dict[str | Secret, str] = {
    "name": "Name",
    "host": "Host",
    "port": "Port",
    "title": "Its AE title",
    "own_title": "This machine's AE title",
    "own_port": "This machine's port",
    "tls": "Encrypt with TLS",
    "url": "URL",
    "user": "User name",
    Secret.TOKEN: "Token or password",
    "allow_unencrypted_token": "Allow an unencrypted token",
    "authority": "Trusted authority",
    "certificate": "This machine's certificate",
    "key": "Its private key",
    Secret.KEY_PASSWORD: "The key's password",
    "timeout": "Time-out (s)",
}
_PLACEHOLDERS = {"url": "https://pacs.example/dicom-web", "user": "none, for a token"}


class NodeForm(QWidget):
    """A node's settings. A secret can be typed, and is never shown again."""

    renamed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.protocol = Choice(list(_PROTOCOLS.values()))
        self.lines: dict[str | Secret, QLineEdit] = {}
        self.boxes: dict[str | Secret, QCheckBox] = {}
        self._rows = QFormLayout(self)
        self._rows.setContentsMargins(0, 0, 0, 0)
        for field, caption in _CAPTIONS.items():
            editor = self._secret_line(field) if isinstance(field, Secret) else self._editor(field)
            self._rows.addRow(label(caption), editor)
        self._rows.insertRow(1, label("Protocol"), self.protocol)
        self.lines["name"].textEdited.connect(self.renamed)
        for signal in (self.protocol.currentIndexChanged, self.boxes["tls"].toggled, self.lines["url"].textChanged):
            signal.connect(self._show_needed)

    def show_draft(self, draft: Mapping[str | Secret, object]) -> None:
        self.protocol.setCurrentText(_PROTOCOLS[cast(Protocol, draft.get("protocol", "c-get"))])
        for field, line in self.lines.items():
            line.setText(as_text(draft.get(field)))
            line.setCursorPosition(0)
        for field, box in self.boxes.items():
            box.setChecked(bool(draft.get(field)))
        self._show_needed()

    def draft(self) -> Draft:
        """What is typed in the fields on show. An empty one is left out, and so takes its default."""
        typed: Draft = {field: line.text() for field, line in self.lines.items() if line.text().strip()}
        ticked: Draft = {field: box.isChecked() for field, box in self.boxes.items()}
        needed = self._needed()
        shown = {field: value for field, value in (typed | ticked).items() if field in needed}
        return {"protocol": self._protocol, **shown}

    @property
    def _protocol(self) -> Protocol:
        return list(_PROTOCOLS)[self.protocol.currentIndex()]

    def _needed(self) -> set[str | Secret]:
        needed: set[str | Secret] = {"name", "timeout"}
        if self._protocol == "dicomweb":
            is_encrypted = not self.lines["url"].text().strip().startswith("http://")
            needed |= {"url", "user", Secret.TOKEN}
            if not is_encrypted:
                needed.add("allow_unencrypted_token")
        else:
            is_encrypted = self.boxes["tls"].isChecked()
            needed |= {"host", "port", "title", "own_title", "tls"}
        if self._protocol == "c-move":
            needed.add("own_port")
        if is_encrypted:
            needed |= {"authority", "certificate", "key", Secret.KEY_PASSWORD}
        return needed

    def _show_needed(self) -> None:
        needed = self._needed()
        for field, editor in (*self.lines.items(), *self.boxes.items()):
            self._rows.setRowVisible(editor, field in needed)

    def _editor(self, name: str) -> QWidget:
        setting = Node.describe(name)
        editor: QWidget
        if setting.type is bool:
            editor = self.boxes[name] = QCheckBox()
        else:
            placeholder = _PLACEHOLDERS.get(name) or setting.unset or as_text(setting.default)
            editor = self.lines[name] = QLineEdit(placeholderText=placeholder)
        if setting.meaning is Meaning.PATH:
            browse = self.lines[name].addAction(theme.icon("folder-outline"), QLineEdit.ActionPosition.TrailingPosition)
            browse.triggered.connect(partial(self._browse, name))
        editor.setToolTip(tooltip(setting.help))
        return editor

    def _secret_line(self, secret: Secret) -> QLineEdit:
        self.lines[secret] = QLineEdit(placeholderText="unchanged", echoMode=QLineEdit.EchoMode.Password)
        self.lines[secret].setToolTip(tooltip(f"A new {secret.value}. It goes into the system's keyring."))
        return self.lines[secret]

    def _browse(self, name: str) -> None:
        filters = "PEM files (*.pem *.crt *.cer *.key);;All files (*)"
        line = self.lines[name]
        preferences.ask_files(self, _CAPTIONS[name], "certificates", filters, lambda paths: line.setText(str(paths[0])))
