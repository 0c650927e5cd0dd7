"""Autosaves: private copies of unsaved work, from which it is recovered after the app was killed."""

import shutil
from datetime import datetime
from pathlib import Path

import filelock

from mrigui.files import home, write_errors
from mrigui.workspace.items import new_id
from mrigui.workspace.storage.document import DOCUMENT
from mrigui.workspace.storage.files import update_folder
from mrigui.workspace.storage.snapshot import Snapshot

_OWNER_ONLY = 0o700


def _root() -> Path:
    return home() / "autosaves"


class Autosave:
    """One window's autosave. Its lock tells other windows that the work in it is still open."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or _root() / new_id()
        self._lock_file = self.folder.with_suffix(".lock")
        self._lock = filelock.FileLock(self._lock_file, timeout=0, thread_local=False)

    @property
    def saved_at(self) -> datetime:
        return datetime.fromtimestamp((self.folder / DOCUMENT).stat().st_mtime)

    def write(self, snapshot: Snapshot) -> None:
        """Bring it up to date. It may be called from any thread, but from one at a time."""
        with write_errors(self.folder):
            self.folder.parent.mkdir(mode=_OWNER_ONLY, parents=True, exist_ok=True)
            self.claim()
            self.folder.mkdir(mode=_OWNER_ONLY, exist_ok=True)
        update_folder(snapshot, self.folder)

    def claim(self) -> bool:
        """Take its lock, and say whether that could be done. The system frees the lock of a process that dies."""
        try:
            if not self._lock.is_locked:
                self._lock.acquire()
        except filelock.Timeout:
            return False
        return True

    def leave(self) -> None:
        """Let go of it and keep its files, so that the next start offers to recover them."""
        self._lock.release()

    def delete(self) -> None:
        """Remove its files, which hold patients' data."""
        with write_errors(self.folder):
            if self.folder.exists():
                # The document first, so that a kill cannot leave what looks like a whole workspace.
                (self.folder / DOCUMENT).unlink(missing_ok=True)
                shutil.rmtree(self.folder)
            self._lock.release()
            self._lock_file.unlink(missing_ok=True)


def abandoned_autosaves() -> list[Autosave]:
    """Claim the autosaves that no open window owns, the oldest first. Those that were never finished are deleted."""
    abandoned = []
    with write_errors(_root()):
        for folder in _root().glob("*/"):
            autosave = Autosave(folder)
            if not autosave.claim():
                continue
            if (folder / DOCUMENT).is_file():
                abandoned.append(autosave)
            else:
                autosave.delete()
    return sorted(abandoned, key=lambda autosave: autosave.saved_at)
