"""The PACS window: searching a node, and choosing what to open."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QWidget

from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.searching import Matches, search, series_of
from mrigui.clinic.archive.studies import RemoteStudy
from mrigui.gui.archive.activity import Activity
from mrigui.gui.archive.node_choice import NodeChoice
from mrigui.gui.archive.nodes_window import NodesWindow
from mrigui.gui.archive.query_form import QueryForm
from mrigui.gui.archive.study_table import Chosen, StudyTable
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, without_default_button
from mrigui.gui.widgets.layouts import column, row
from mrigui.gui.widgets.messages import MessageBar

_LAST_NODE = "pacs/node"


class PacsWindow(QDialog):
    """The table always holds the studies of the node that is chosen above it."""

    chosen = Signal(object, object)
    """The `Node` that was searched, and what was `Chosen` to be retrieved from it."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("PACS")
        self.resize(1120, 520)
        self._searched: Node | None = None
        self.messages = MessageBar()
        self.activity = Activity(self.messages)
        self.nodes = NodeChoice(self.messages)
        self.nodes_window = NodesWindow(self)
        self.form = QueryForm()
        self.results = StudyTable()
        self.nodes_button = button("Nodes…", lambda: self.nodes_window.show_nodes(self.nodes.currentText()))
        self.search_button = button("Search", self._search, "magnify")
        self.open_button = button("Open the study", self.results.open_selected, role="primary")
        self._lay_out()
        self.nodes.activated.connect(self._follow_node)
        self.nodes_window.saved.connect(self._reload_nodes)
        self.form.entered.connect(self._search)
        self.results.series_wanted.connect(self._list_series)
        self.results.opened.connect(self._open)
        self.results.itemSelectionChanged.connect(self._show_buttons)
        self.finished.connect(self.activity.cancel)

    def _lay_out(self) -> None:
        head = row(self.nodes, self.form, self.search_button)
        head.setStretch(1, 1)
        foot = row(self.nodes_button, self.activity, self.open_button, spacing=10)
        foot.setStretch(1, 1)
        self.setLayout(column(self.messages, head, self.results, foot, margin=10))
        without_default_button(self)

    def show_search(self) -> None:
        """Show the window, ready for typing. If no node is set up, that is asked for first."""
        self._reload_nodes(preferences.text(_LAST_NODE))
        self.show()
        self.raise_()
        self.activateWindow()
        self.form.patient.setFocus()
        self.form.patient.selectAll()
        if not self.nodes.node:
            self.nodes_window.show_nodes()

    def _reload_nodes(self, wanted: str) -> None:
        self.messages.clear_errors()
        self.nodes.reload(wanted)
        self._follow_node()

    def _follow_node(self) -> None:
        if self.nodes.node:
            preferences.remember(_LAST_NODE, self.nodes.node.name)
        if self.nodes.node != self._searched:
            self._forget_results()
        self._show_buttons()

    def _forget_results(self) -> None:
        self.activity.cancel()
        self.activity.say("")
        self.results.show_studies([])

    def _search(self) -> None:
        node = self.nodes.node
        if not node:
            return
        query = self.form.query()
        self.messages.clear()
        self._forget_results()
        self._searched = node
        self.activity.start(lambda _, progress: search(node, query, progress), self._show_matches)

    def _show_matches(self, matches: Matches) -> None:
        count = len(matches.studies)
        self.results.show_studies(matches.studies)
        self.activity.say("1 study found." if count == 1 else f"{count or 'No'} studies found.")
        self.messages.show_notes([matches.caution] if matches.caution else [])

    def _list_series(self, study: RemoteStudy) -> None:
        node = self._searched
        assert node is not None
        self.activity.start(
            lambda _, progress: series_of(node, study, progress), lambda found: self.results.show_series(study, found)
        )

    def _open(self, chosen: Chosen) -> None:
        if self.isVisible():  # a double click on a link must not open it twice
            self.hide()
            self.chosen.emit(self._searched, chosen)

    def _show_buttons(self) -> None:
        chosen = self.results.chosen
        self.search_button.setEnabled(self.nodes.node is not None)
        self.open_button.setEnabled(chosen is not None)
        self.open_button.setText(f"Open {len(chosen.series)} series" if chosen and chosen.series else "Open the study")
