"""Files, and items of the list, that are dropped on a window."""

from pathlib import Path

from PySide6.QtCore import QMimeData, Qt
from PySide6.QtGui import QDropEvent

_ITEM_TYPE = "application/x-mrigui-item"


def item_drag(item_id: str) -> QMimeData:
    """What a drag of an item carries."""
    data = QMimeData()
    data.setData(_ITEM_TYPE, item_id.encode())
    return data


def dropped_item(data: QMimeData) -> str:
    """The id of the item that a drag carries, or nothing."""
    return bytes(data.data(_ITEM_TYPE).data()).decode(errors="replace")


def dropped_paths(data: QMimeData) -> list[Path]:
    """List the local files and folders that a drag carries."""
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


def accept_drop(event: QDropEvent) -> None:
    """Accept a drag or a drop of files, always as a copy.

    The proposed action is never taken: with Shift that is a move, after which a file manager may delete the scan.
    """
    if dropped_paths(event.mimeData()):
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
