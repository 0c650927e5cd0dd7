"""Training a run in a process of its own, so that several can train at once, each on its own GPU."""

import multiprocessing
import signal
from multiprocessing.connection import Connection

from mrigui.engine import own_code
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.events import Finished, Listener, TrainingEvent
from mrigui.engine.training.runs import RunRequest
from mrigui.errors import UserError, system_refusals

_STOP = "stop"
_CANCEL = "cancel"


def train_apart(request: RunRequest, listener: Listener, control: Control, threads: int) -> Finished:
    """Train as `trainer.train` does, but for pausing. If this process dies, the other saves a checkpoint and ends."""
    context = multiprocessing.get_context("spawn")
    here, there = context.Pipe()
    process = context.Process(target=_train, args=(request, there, threads))
    process.start()
    there.close()
    try:
        return _relay(here, listener, control)
    except (EOFError, ConnectionError) as error:
        raise UserError(f"The process that trained {request.run.folder} ended, and its checkpoint is kept.") from error
    finally:
        here.close()
        process.join()


def _relay(connection: Connection, listener: Listener, control: Control) -> Finished:
    """Pass the other process's events on, and answer each with what the user wants."""
    while True:
        message = connection.recv()
        if isinstance(message, UserError | Cancelled):
            raise message
        listener(message)
        if isinstance(message, Finished):
            return message
        connection.send(_CANCEL if control.cancelled else _STOP if control.stopping else "")


def _train(request: RunRequest, connection: Connection, threads: int) -> None:
    import torch

    from mrigui.engine.training import trainer

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the sweep's process gets them too, and answers for both
    torch.set_num_threads(threads)
    control = Control()

    def tell(event: TrainingEvent) -> None:
        try:
            connection.send(event)
            answer = "" if isinstance(event, Finished) else connection.recv()
        except (EOFError, ConnectionError):
            answer = _CANCEL
        if answer == _CANCEL:
            control.cancel()
        elif answer == _STOP:
            control.stop()

    try:
        with own_code.explained_errors(), system_refusals(request.run.folder):
            trainer.train(request, tell, control)
    except (UserError, Cancelled) as error:
        connection.send(error)
