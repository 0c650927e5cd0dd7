"""What the window remembers between starts, and the file dialogs that start where the user last was."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings, Qt
from PySide6.QtWidgets import QFileDialog, QSplitter, QWidget

from mrigui.files import home

_FORMAT_VERSION = 1
_RECENT = 10


def _store() -> QSettings:
    store = QSettings(str(home() / "preferences.ini"), QSettings.Format.IniFormat)
    if not store.contains("format_version"):
        store.setValue("format_version", _FORMAT_VERSION)
    return store


def remember(key: str, value: object) -> None:
    """Store a preference."""
    _store().setValue(key, value)


def flag(key: str, default: bool = False) -> bool:
    """A stored yes or no."""
    return bool(_store().value(key, default, bool))


def text(key: str, default: str = "") -> str:
    """A stored text."""
    return str(_store().value(key, default, str))


def recent_paths() -> list[Path]:
    """The scans and workspaces that were opened or saved last, the latest first."""
    return [Path(line) for line in text("recent").splitlines()]


def add_recent(path: Path) -> None:
    """Put a path first among the recent ones."""
    paths = dict.fromkeys([path.absolute(), *recent_paths()])
    remember("recent", "\n".join(map(str, list(paths)[:_RECENT])))


def save_layout(name: str, window: QWidget, splitter: QSplitter) -> None:
    """Store a window's size and place, and the widths of its panels."""
    remember(f"{name}/geometry", window.saveGeometry())
    remember(f"{name}/panels", splitter.saveState())


def restore_layout(name: str, window: QWidget, splitter: QSplitter) -> None:
    """Bring back what `save_layout` stored, if it stored anything."""
    for key, restore in (("geometry", window.restoreGeometry), ("panels", splitter.restoreState)):
        state = _store().value(f"{name}/{key}")
        if isinstance(state, QByteArray):
            restore(state)


def _dialog(parent: QWidget, title: str, purpose: str, chosen: Callable[[list[Path]], object]) -> QFileDialog:
    """A file dialog that starts in the folder that was last used for this purpose."""
    dialog = QFileDialog(parent, title, text(f"folders/{purpose}", str(Path.home())))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def accept() -> None:
        paths = [Path(name) for name in dialog.selectedFiles()]
        remember(f"folders/{purpose}", str(paths[0].parent))
        chosen(paths)

    dialog.accepted.connect(accept)
    return dialog


def ask_files(parent: QWidget, title: str, purpose: str, filters: str, chosen: Callable[[list[Path]], object]) -> None:
    """Ask for existing files, and call `chosen` with them unless the user cancels."""
    dialog = _dialog(parent, title, purpose, chosen)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.setNameFilter(filters)
    dialog.open()


def ask_folder(parent: QWidget, title: str, purpose: str, chosen: Callable[[Path], object]) -> None:
    """Ask for a folder, and call `chosen` with it unless the user cancels."""
    dialog = _dialog(parent, title, purpose, lambda paths: chosen(paths[0]))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.open()


def ask_manifest(parent: QWidget, chosen: Callable[[Path], object]) -> None:
    """Ask for a table that lists the cases of a data set, and call `chosen` with it unless the user cancels."""
    ask_files(parent, "Choose a table that lists the cases", "data", "*.csv *.tsv", lambda paths: chosen(paths[0]))


def ask_to_save(
    parent: QWidget,
    title: str,
    purpose: str,
    name: str,
    suffix: str | tuple[str, ...],
    chosen: Callable[[Path], object],
) -> None:
    """Ask for a file to write. A name with no ending gets `suffix` before the dialog asks about replacing a file.

    With several suffixes, the user chooses among them.
    """
    suffixes = (suffix,) if isinstance(suffix, str) else suffix
    dialog = _dialog(parent, title, purpose, lambda paths: chosen(paths[0]))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters([f"*{each}" for each in suffixes])
    dialog.setDefaultSuffix(suffixes[0].removeprefix("."))
    dialog.filterSelected.connect(lambda pattern: dialog.setDefaultSuffix(pattern.removeprefix("*.")))
    dialog.selectFile(name + suffixes[0])
    dialog.open()
