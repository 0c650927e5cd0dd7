"""Writing and reading the checkpoints of a run."""

import io
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from mrigui.engine.training.runs import Run
from mrigui.errors import UserError, system_refusals
from mrigui.files import check_version, write_bytes, write_errors

FORMAT_VERSION = 1


def save_checkpoint(run: Run, step: int, state: dict[str, Any], keep: int) -> Path:
    """Write the checkpoint of a step, remove all but the newest `keep` unless that is 0, and return its path."""
    path = run.checkpoints / f"step-{step:09}.pt"
    # Through memory, since torch reports a full disk as a bare RuntimeError.
    content = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **state}, content)
    write_bytes(path, content.getbuffer())
    with write_errors(run.checkpoints):
        for old in run.checkpoint_files()[keep:] if keep else ():
            old.unlink()
    return path


def newest_checkpoint(run: Run, tell: Callable[[str], None]) -> dict[str, Any] | None:
    """Read the newest checkpoint that is whole, if there is any. Damaged ones are set aside, and the user is told."""
    paths = run.checkpoint_files()
    for index, path in enumerate(paths):
        state = _read(path)
        if state is None:
            continue
        check_version(state.get("format_version"), FORMAT_VERSION, path)
        for damaged in paths[:index]:
            with write_errors(damaged):
                damaged.replace(damaged.with_suffix(".damaged"))
            tell(f"{damaged} is damaged: resuming from {path.name} instead.")
        return state
    if paths:
        raise UserError(f"Every checkpoint in {run.checkpoints} is damaged: start a new run from its last.safetensors.")
    return None


def _read(path: Path) -> dict[str, Any] | None:
    """A checkpoint's content, or None if it is damaged. One that is locked or does not fit in memory is not damaged."""
    try:
        with system_refusals(path):
            # torch does not look at the archive's checksums.
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():
                    return None
            state = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, zipfile.BadZipFile, RuntimeError, pickle.UnpicklingError, EOFError, ValueError):
        return None
    return state if isinstance(state, dict) else None
