"""Which build of torch suits this machine, and the commands that install it.

It uses the standard library alone, since the set-up script calls it before anything is installed.
"""

import csv
import shlex
import subprocess
import sys
from typing import NamedTuple

_QUERY = ("nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader")
_QUERY_SECONDS = 20
_OLDEST_FOR_NEW_BUILDS = 7.5
"""The compute capability of Turing. Builds after CUDA 12.6 have no kernels for older cards."""
_BUILD_FOR_OLD_CARDS = "cu126"


class NvidiaCard(NamedTuple):
    """A card as its driver reports it, whether or not torch can use it."""

    name: str
    capability: float
    driver: str


def nvidia_cards() -> list[NvidiaCard]:
    """Ask the NVIDIA driver for its cards. There are none if it is missing or does not answer."""
    try:
        answer = subprocess.run(_QUERY, capture_output=True, text=True, timeout=_QUERY_SECONDS, check=True)
        rows = csv.reader(answer.stdout.splitlines(), skipinitialspace=True)
        return [NvidiaCard(name, float(capability), driver) for name, capability, driver in rows]
    except (OSError, subprocess.SubprocessError, ValueError):
        return []


def backend() -> str:
    """The value for uv's `--torch-backend`. uv's own choice goes by the driver alone, and overlooks an old card."""
    has_old_card = any(card.capability < _OLDEST_FOR_NEW_BUILDS for card in nvidia_cards())
    return _BUILD_FOR_OLD_CARDS if has_old_card else "auto"


def install_commands(python: str, requirement: str) -> list[list[str]]:
    """The commands that put the fitting build of torch into an environment, in place of any other."""
    through_uv = [python, "-m", "uv", "pip", "install", "--python", python, "--reinstall-package", "torch"]
    return [[python, "-m", "pip", "install", "uv"], [*through_uv, f"--torch-backend={backend()}", requirement]]


def as_typed(command: list[str]) -> str:
    """A command as one line for this system's shell."""
    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)


def remedy(version: str) -> str:
    """Tell the user how to get the build of this version of torch that suits their card."""
    if getattr(sys, "frozen", False):
        return "this app holds its own torch, so build it on a machine with such a card, or install mrigui with Python"
    release, _, _ = version.partition("+")
    first, second = map(as_typed, install_commands(sys.executable, f"torch=={release}"))
    return f"run `{first}`, and then `{second}`"
