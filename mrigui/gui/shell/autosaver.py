"""Keeping an autosave while there is unsaved work, and offering it after the app was killed."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QWidget

from mrigui.errors import UserError
from mrigui.gui.scene import Scene
from mrigui.gui.shell.loader import Loader
from mrigui.gui.widgets.messages import MessageBar, choose
from mrigui.gui.widgets.workers import Worker
from mrigui.workspace.storage.autosave import Autosave, abandoned_autosaves
from mrigui.workspace.storage.files import Restored, open_workspace
from mrigui.workspace.storage.snapshot import Snapshot

_DELAY_MILLISECONDS = 2000
_RECOVER = "Recover"
_DELETE = "Delete it"


class Autosaver(QObject):
    """Writes the window's autosave soon after each change, and deletes it once nothing is unsaved."""

    def __init__(self, window: QWidget, scene: Scene, loader: Loader, messages: MessageBar) -> None:
        super().__init__(window)
        self._window = window
        self._workspace = scene.workspace
        self._loader = loader
        self._messages = messages
        self._is_on = True
        self.own = Autosave()
        self._recovered: list[Autosave] = []
        """Other autosaves whose work is open again. They stay until this window's own holds that work."""
        self._worker: Worker | None = None
        self._timer = QTimer(self, singleShot=True, interval=_DELAY_MILLISECONDS)
        self._timer.timeout.connect(self._catch_up)
        # Not on every move of the crosshair, which is saved along with the next real change.
        scene.rearranged.connect(self._ask)
        scene.chosen.connect(self._ask)

    def set_on(self, is_on: bool) -> None:
        self._is_on = is_on
        self._ask()

    @property
    def _is_needed(self) -> bool:
        return self._is_on and self._workspace.is_worth_an_autosave

    def _ask(self) -> None:
        if not self._is_needed and not self._worker:
            self._catch_up()
        elif not self._timer.isActive():
            self._timer.start()

    def _catch_up(self) -> None:
        if self._worker:
            self._timer.start()
        elif self._is_needed:
            write = partial(self.own.write, Snapshot.of(self._workspace))
            covered = list(self._recovered)
            self._worker = Worker(
                self, lambda *_: write(), lambda _: self._delete(covered), self._tell_of_failure, ended=self._end
            )
        else:
            self._delete([self.own, *self._recovered])

    def _end(self) -> None:
        self._worker = None

    def _delete(self, autosaves: list[Autosave]) -> None:
        self._recovered = [autosave for autosave in self._recovered if autosave not in autosaves]
        for autosave in autosaves:
            self._attempt(autosave.delete)

    def _attempt(self, action: Callable[[], object]) -> bool:
        try:
            action()
        except UserError as error:
            self._tell_of_failure(str(error))
            return False
        return True

    def _tell_of_failure(self, cause: str) -> None:
        self._messages.show_notes([f"The autosave failed, so save your work yourself. {cause}"])

    # When the window closes

    def keep_for_recovery(self) -> bool:
        """Write the autosave now, on this thread, and say whether no unsaved work is left outside it."""
        if not self._workspace.is_worth_an_autosave:
            return True
        if self._worker:
            self._worker.wait()
        return self._is_on and self._attempt(partial(self.own.write, Snapshot.of(self._workspace)))

    def finish(self, keep: bool) -> None:
        """Stop, once the window's workers have ended. With `keep`, the next start offers what is unsaved."""
        self._timer.stop()
        if keep and self._is_needed:
            self.own.leave()
        else:
            self._delete([self.own])
        self._delete(self._recovered)

    # When the window opens

    def offer_recovery(self) -> None:
        """Ask what to do with the work that a killed window left behind, if there is any."""
        try:
            abandoned = abandoned_autosaves()
        except UserError as error:
            self._messages.show_error(str(error))
            return
        for autosave in abandoned:
            detail = f"mrigui was not closed in the usual way. It kept your work of {autosave.saved_at:%Y-%m-%d %H:%M}."
            answer = choose(self._window, "Recover unsaved work?", detail, [_RECOVER, _DELETE], cancel="Ask next time")
            if answer == _RECOVER:
                self._loader.start(partial(open_workspace, autosave.folder), partial(self._recover, autosave))
            elif answer == _DELETE:
                self._delete([autosave])
            else:
                autosave.leave()

    def _recover(self, autosave: Autosave, restored: Restored) -> None:
        restored.snapshot.open_in(self._workspace)
        self._messages.show_notes(restored.notes)
        self._recovered.append(autosave)
        self._ask()
