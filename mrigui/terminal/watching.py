"""`mrigui watch`."""

import math
from pathlib import Path

from mrigui.engine.events import Notice
from mrigui.errors import UserError
from mrigui.terminal.models import format_named
from mrigui.terminal.output import say, warn
from mrigui.workflow.routines.library import find_question
from mrigui.workflow.watching import QUIET_SECONDS
from mrigui.workflow.watching.records import TABLE_NAME, Record, Stage
from mrigui.workflow.watching.watcher import Began, Watcher, WatchEvent


def watcher_of(routine: str, folder: Path, out: Path, node: str, wait: float | None, output_format: str) -> Watcher:
    """The watcher that the command's options ask for."""
    quiet_seconds = QUIET_SECONDS if wait is None else wait
    if not 0 <= quiet_seconds < math.inf:
        raise UserError(f"--wait cannot be {wait}: it is a number of seconds, from 0 up.")
    return Watcher(find_question(routine), folder, out, node, format_named(output_format), quiet_seconds)


def watch(watcher: Watcher, once: bool, retry: bool) -> None:
    """Watch, and print a line whenever a study's status changes."""
    watcher.listener = _Log(watcher).take
    records = watcher.run(once, retry)
    if troubled := [record for record in records if record.shown_stage in (Stage.FAILED, Stage.UNSENT)]:
        raise UserError(
            f"{len(troubled)} of {len(records)} studies failed or are not yet sent: see {watcher.out / TABLE_NAME}."
        )


class _Log:
    """Prints each change of a study once."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._last: dict[str, Record] = {}

    def take(self, event: WatchEvent) -> None:
        match event:
            case Began(records):
                self._last = {record.key: record for record in records}
                say(f"watching {self._watcher.folder}; the studies are listed in {self._watcher.out / TABLE_NAME}")
            case Notice(text):
                warn(text)
            case Record():
                self._print(event, self._last.get(event.key))
                self._last[event.key] = event

    def _print(self, record: Record, before: Record | None) -> None:
        if before and (before.shown_stage, before.reasons) == (record.shown_stage, record.reasons):
            return
        say(f"{record.time} {record.name}: {record.shown_stage}")
        if record.stage in (Stage.ARRIVING, Stage.RUNNING):
            return
        for reason in record.reasons:
            warn(f"{record.name}: {reason}", "error")
        if record.folders != (before.folders if before else []):
            say(self._watcher.out / record.folders[-1])
            for note in record.notes:
                warn(f"{record.name}: {note}")
            for warning in record.warnings:
                warn(f"{record.name}: {warning}", "warning")
