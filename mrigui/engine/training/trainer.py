"""Training a run: gathering its processes, checking its data, and starting the loop."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch

from mrigui.engine import events
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.events import Finished, Listener, Notice
from mrigui.engine.hardware import devices
from mrigui.engine.task import TrainingData
from mrigui.engine.training.follower import follow
from mrigui.engine.training.loop import TrainingLoop
from mrigui.engine.training.runs import RunRequest
from mrigui.engine.training.team import Action, Team, assembled
from mrigui.errors import UserError, cause_of, is_out_of_memory, system_refusals


def warm_up() -> None:
    """Have torch import what its first optimiser needs.

    That is about 800 modules, which would otherwise hold up the first step for seconds.
    """
    torch.optim.SGD([torch.zeros(1)])


def train(
    request: RunRequest, listener: Listener, control: Control, data: TrainingData | None = None
) -> Finished | None:
    """Start or resume a run. `data` saves reading again what the caller has already checked.

    Under torchrun, every process but the first reports nothing, and returns None.
    """
    request.load_code()
    with _explained_errors(), assembled(request.settings, partial(follow, request)) as team:
        if team.rank:
            follow(request, team)
            return None
        return _lead(request, team, listener, control, data)


def _lead(request: RunRequest, team: Team, listener: Listener, control: Control, data: TrainingData | None) -> Finished:
    """The first process's part. Before it raises an error for the user, it lets the others go."""
    with ExitStack() as stack:
        try:
            data = _checked_data(request, team, listener, control, data)
            stack.enter_context(request.run.locked())
            loop = TrainingLoop(request, data, team, listener, control)
        except (UserError, Cancelled):
            team.from_leader(None)
            raise
        stack.callback(loop.learner.close)
        team.from_leader(loop.briefing())
        try:
            finished = loop.run()
        except UserError:
            team.order(Action.LEAVE)
            raise
        team.order(Action.LEAVE)
        return finished


@contextmanager
def _explained_errors() -> Iterator[None]:
    """Turn those of torch's errors that a setting can mend into a `UserError` that names the setting."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise UserError(
                "Training ran out of memory: lower batch_size and raise accumulate to match, which a run allows on "
                "resuming. If one sample is too much, start a run with smaller patches or a smaller network."
            ) from error
        if type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
            raise UserError(f"Setting compile does not work here, so turn it off: {cause_of(error)}.") from error
        raise


def _checked_data(
    request: RunRequest, team: Team, listener: Listener, control: Control, data: TrainingData | None
) -> TrainingData:
    """Read the data unless it is given, see that every process has the same, and pass on its notes."""

    def show_progress(text: str) -> None:
        if control.stopping:
            raise Cancelled
        listener(events.Status(text))

    try:
        with system_refusals(request.source.folder):  # a smaller batch would not help here
            data = data or request.task.load_data(request.source, request.settings, show_progress)
    except (UserError, Cancelled):
        team.from_each(None)
        raise
    _refuse_other_data(request, team, data.report.fingerprint)
    for text in (*data.report.problems, *data.report.notes, devices.advice()):
        if text:
            listener(Notice(text))
    return data


def _refuse_other_data(request: RunRequest, team: Team, fingerprint: str) -> None:
    """Raise `UserError` if another process found other cases, or could not read the data."""
    own: str | UserError = fingerprint
    for rank, answer in enumerate(team.from_each(own)):
        if answer != own:
            cause = answer if isinstance(answer, UserError) else f"It finds other cases in {request.source.folder}."
            raise UserError(f"Process {rank} does not have the data that process 0 has: {cause}")
