"""`mrigui deidentify`."""

from collections.abc import Sequence
from pathlib import Path

from mrigui.clinic.sharing import WHAT_REMAINS
from mrigui.clinic.sharing.copying import write_copies
from mrigui.terminal.output import fail_on, progress_bar, say, warn


def deidentify(paths: Sequence[Path], out: Path, name: str, strict: bool) -> None:
    """Write a de-identified copy of each patient's studies, and print its folder and what it could not do."""
    with progress_bar() as bar:
        row = bar.add_task("", total=None)
        copies = write_copies(
            paths, out, name=name, strict=strict, progress=lambda text: bar.update(row, description=text)
        )
    for note in copies.notes:
        warn(note)
    for warning in (*copies.warnings, WHAT_REMAINS):
        warn(warning, "warning")
    for folder in copies.folders:
        say(folder)
    fail_on(copies.problems)
