"""The window in which nodes are added, changed, tested and removed."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QDialog, QListWidget, QWidget

from mrigui.clinic.archive.connecting import echo
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.node_list import load_nodes, save_nodes
from mrigui.clinic.archive.secrets import Secret
from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.files import unused
from mrigui.gui.archive.activity import Activity
from mrigui.gui.archive.node_form import Draft, NodeForm
from mrigui.gui.widgets.basics import button, without_default_button
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.scans.opening import Progress

_LIST_WIDTH = 180
_FIRST_NAME = "PACS"


class NodesWindow(QDialog):
    """Edits drafts of all the nodes. Nothing is kept until they are saved, which is done for all at once."""

    saved = Signal(str)
    """The name of the node that is on show."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("PACS nodes")
        self.resize(720, 480)
        self._saved: list[Node] = []
        self._drafts: list[Draft] = []
        self._shown = 0
        """The index of the draft that is in the form."""
        self.messages = MessageBar()
        self.activity = Activity(self.messages)
        self.names = QListWidget()
        self.form = NodeForm()
        self.add_button = button("Add", self._add, "plus")
        self.remove_button = button("Remove", self._remove, "minus")
        self.test_button = button("Save and test", lambda: self._save(is_tested=True))
        self.save_button = button("Save", self._save, role="primary")
        self._lay_out()
        self.names.currentRowChanged.connect(self._switch_to)
        self.form.renamed.connect(lambda name: self.names.currentItem().setText(name))
        self.activity.changed.connect(self._show_buttons)
        self.finished.connect(self.activity.cancel)

    def _lay_out(self) -> None:
        listing = holding(column(self.names, row(self.add_button, self.remove_button)))
        listing.setFixedWidth(_LIST_WIDTH)
        foot = row(self.activity, self.test_button, self.save_button)
        foot.setStretch(0, 1)
        self.setLayout(column(self.messages, row(listing, column(self.form, STRETCH), spacing=14), foot, margin=10))
        without_default_button(self)

    def show_nodes(self, chosen: str = "") -> None:
        """Open on the saved nodes, with the one of this name in the form. With none saved, it begins the first."""
        self.messages.clear()
        self.activity.say("")
        try:
            self._saved = load_nodes()
        except UserError as error:
            self._saved = []
            self.messages.show_error(f"{error} Saving here replaces that file.")
        self._drafts = [_draft_of(node) for node in self._saved] or [{"name": _FIRST_NAME}]
        self._show(next((index for index, node in enumerate(self._saved) if node.name == chosen), 0))
        self.open()

    def _show(self, index: int) -> None:
        self._shown = index
        with QSignalBlocker(self.names):
            self.names.clear()
            self.names.addItems([_name_of(draft) for draft in self._drafts])
            self.names.setCurrentRow(index)
        self.form.show_draft(self._drafts[index] if self._drafts else {})
        self._show_buttons()

    def _show_buttons(self) -> None:
        is_free = not self.activity.is_busy
        for control in (self.names, self.add_button, self.save_button):
            control.setEnabled(is_free)
        for for_a_node in (self.form, self.remove_button, self.test_button):
            for_a_node.setEnabled(is_free and bool(self._drafts))

    def _take_form(self) -> None:
        if self._drafts:
            self._drafts[self._shown] = self.form.draft()

    def _switch_to(self, index: int) -> None:
        self._take_form()
        self._shown = index
        self.form.show_draft(self._drafts[index])

    def _add(self) -> None:
        self._take_form()
        self._drafts.append({"name": unused(_FIRST_NAME, [_name_of(draft) for draft in self._drafts])})
        self._show(len(self._drafts) - 1)
        self.form.lines["name"].setFocus()
        self.form.lines["name"].selectAll()

    def _remove(self) -> None:
        del self._drafts[self._shown]
        self._show(max(self._shown - 1, 0))

    def _save(self, is_tested: bool = False) -> None:
        self.messages.clear()
        self.activity.say("")
        self._take_form()
        try:
            nodes = [self._parsed(index) for index in range(len(self._drafts))]
            save_nodes(nodes)
        except UserError as error:
            self.messages.show_error(str(error))
            return
        before = self._saved
        drafts = self._drafts
        self._saved = nodes
        self._drafts = [_draft_of(node) for node in nodes]
        self._show(self._shown)
        self.saved.emit(nodes[self._shown].name if nodes else "")

        def done(notes: list[str]) -> None:
            self.messages.show_notes(notes)
            if is_tested:
                self._test(nodes[self._shown])
            elif not notes:
                self.accept()

        self.activity.start(lambda *_: _update_secrets(before, nodes, drafts), done)

    def _parsed(self, index: int) -> Node:
        """The node of a draft. A draft with a mistake is brought into the form."""
        draft = self._drafts[index]
        try:
            return Node.parse({name: value for name, value in draft.items() if isinstance(name, str)})
        except UserError as error:
            self._show(index)
            raise error.about(_name_of(draft)) from error

    def _test(self, node: Node) -> None:
        def work(_: Control, progress: Progress) -> None:
            echo(node, progress)

        self.activity.start(work, lambda _: self.activity.say(f"{node} answers."))


def _draft_of(node: Node) -> Draft:
    return dict(node.stored().items())


def _name_of(draft: Draft) -> str:
    return str(draft.get("name", _FIRST_NAME))


def _update_secrets(before: list[Node], nodes: list[Node], drafts: list[Draft]) -> list[str]:
    """Keep the secrets that were typed, and forget those that no node uses any more. Returns any notes for the user."""
    notes = []
    for secret in Secret:
        in_use = {secret.account(node) for node in nodes}
        for node in before:
            if secret.account(node) not in in_use:
                secret.forget(node)
        for node, draft in zip(nodes, drafts, strict=True):
            if secret in draft:
                notes.append(secret.keep(node, str(draft[secret])))
    return list(filter(None, notes))
