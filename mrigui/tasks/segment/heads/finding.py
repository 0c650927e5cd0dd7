"""Finding the brain as a first step of another model's run."""

from collections.abc import Generator

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, Status
from mrigui.scans.volume import Volume
from mrigui.tasks.brain.finding import FoundBrain, find_brain


def brain_in(scan: Volume, control: Control, device: str) -> Generator[Status | Notice, None, FoundBrain]:
    """Find the brain, and pass on the brain model's doubts under its name, since they speak of other labels."""
    yield Status(f"Finding the brain in {scan.name}")
    brain = find_brain(scan, control, device)
    for doubt in brain.doubts:
        yield Doubt(f"From the brain model, which ran first: {doubt}")
    return brain
