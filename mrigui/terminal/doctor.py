"""The command `doctor`."""

from collections.abc import Sequence
from dataclasses import asdict

from mrigui.terminal.output import print_json, say
from mrigui.workflow.doctor import examine


def doctor(as_json: bool, known_problems: Sequence[str]) -> None:
    """Print what this machine can do, and how to mend what it cannot."""
    examination = examine(known_problems)
    if as_json:
        print_json(asdict(examination))
        return
    for line in examination.lines():
        say(line)
