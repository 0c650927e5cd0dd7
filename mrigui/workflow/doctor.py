"""What this machine can do, and how to mend what it cannot. `mrigui doctor` and the Help menu both show it."""

import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from mrigui import __version__
from mrigui.engine.hardware import devices, torch_build
from mrigui.engine.hardware.checkup import DeviceCheck, check
from mrigui.errors import UserError
from mrigui.files import home, scratch_folder, write_bytes
from mrigui.tasks import list_models
from mrigui.winograd import library as winograd
from mrigui.winograd.building import COMPILERS


@dataclass(frozen=True)
class Examination:
    """All that was found."""

    facts: dict[str, str]
    devices: list[DeviceCheck]
    problems: list[str]
    """Each says what is wrong, and how to mend it."""

    def lines(self) -> list[str]:
        """The findings as plain text, to read or to paste into a request for help."""
        lines = [f"{name}: {value}" for name, value in self.facts.items()]
        for device in self.devices:
            figures = f"{device.description}, {device.gigabytes} GB, {device.gigaflops} GFLOP/s in a 3D convolution"
            lines.append(f"Device {device.name}: {'not usable' if device.fault else figures}")
        problems = [f"Problem: {problem}" for problem in self.problems]
        return [*lines, "", *(problems or ["No problem was found."])]


def examine(known_problems: Sequence[str] = ()) -> Examination:
    """Look at the machine, which takes about a second for each device."""
    models, model_problems = list_models()
    checks = [check(name) for name in devices.available_devices()]
    facts = {
        "mrigui": __version__,
        "System": platform.platform(),
        "Python": platform.python_version(),
        "torch": f"{torch.__version__}, "
        + (f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"),
        "Cores": str(devices.usable_cores()),
        "Convolutions on the CPU": "by Winograd's method" if winograd.is_available() else "torch's own",
        "NVIDIA cards": "; ".join(map(_card_text, torch_build.nvidia_cards())) or "none",
        "Models and methods": str(len(models)),
        "Own folder": str(home()),
    }
    problems = [
        *known_problems,
        devices.advice(),
        *(each.fault for each in checks),
        _kernels_advice(),
        *model_problems,
        *_write_problems(),
    ]
    return Examination(facts, checks, list(dict.fromkeys(filter(None, problems))))


def _kernels_advice() -> str:
    if not winograd.is_missing():
        return ""
    command = torch_build.as_typed([sys.executable, "-m", "mrigui.winograd.building"])
    return (
        "Models take up to twice as long on this CPU as they could, since mrigui's kernels are not compiled: "
        f"install {' or '.join(COMPILERS)}, then run `{command}`."
    )


def _card_text(card: torch_build.NvidiaCard) -> str:
    return f"{card.name}, compute capability {card.capability}, driver {card.driver}"


def _write_problems() -> list[str]:
    """Try the two places that the app writes to by itself."""
    problems = []
    probe = home() / "doctor.txt"
    try:
        write_bytes(probe, b"")
        probe.unlink(missing_ok=True)
    except UserError as error:
        problems.append(f"{error} Trained models and autosaved work go there: set MRIGUI_HOME to a folder of your own.")
    try:
        with scratch_folder():
            pass
    except UserError as error:
        problems.append(str(error))
    return problems
