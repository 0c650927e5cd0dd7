"""The list in which a node is chosen."""

from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.node_list import load_nodes
from mrigui.errors import UserError
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.messages import MessageBar


class NodeChoice(Choice):
    """The saved nodes, by name."""

    def __init__(self, messages: MessageBar) -> None:
        super().__init__()
        self._messages = messages
        self._nodes: list[Node] = []
        self.setMinimumContentsLength(10)
        self.setPlaceholderText("No node")

    @property
    def node(self) -> Node | None:
        return self._nodes[self.currentIndex()] if self._nodes else None

    def reload(self, wanted: str) -> None:
        """Read the saved nodes again, and choose the one with this name, or else the first."""
        try:
            self._nodes = load_nodes()
        except UserError as error:
            self._nodes = []
            self._messages.show_error(str(error))
        self.clear()
        self.addItems([node.name for node in self._nodes])
        self.setCurrentIndex(max(self.findText(wanted), 0))
