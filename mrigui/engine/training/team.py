"""The processes that train one run together. Rank 0 leads: it alone decides, validates and writes."""

import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from mrigui.engine.hardware import devices
from mrigui.engine.settings import TrainingSettings
from mrigui.errors import UserError, cause_of

Value = TypeVar("Value")
# The others wait for an order while the leader validates or is paused. A process that dies is noticed at once.
_PATIENCE = timedelta(days=30)


class Order(IntEnum):
    STEP = 0
    REPORT = 1
    LEAVE = 2


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    messages: Any = None
    """A process group on the CPU, so that an order never waits for a GPU."""

    def order(self, order: Order = Order.LEAVE, step: int = 0, rate_factor: float = 0.0) -> tuple[Order, int, float]:
        """Every process calls this, and gets what the leader passed."""
        if self.size == 1:
            return order, step, rate_factor
        message = torch.tensor([order, step, rate_factor], dtype=torch.float64)
        distributed.broadcast(message, 0, self.messages)
        kind, number, factor = message.tolist()
        return Order(int(kind)), int(number), factor

    def from_leader(self, value: Value) -> Value:
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, 0, self.messages)
        return box[0]

    def from_each(self, value: Value) -> list[Value]:
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, self.messages)
        return values

    def mean(self, values: Tensor) -> Tensor:
        """Over the processes, in place."""
        if self.size > 1:
            distributed.all_reduce(values.div_(self.size))
        return values


@contextmanager
def assembled(settings: TrainingSettings, follow: Callable[[Team], object]) -> Iterator[Team]:
    """The team that torchrun started, else one that is started here, where each further process runs `follow`."""
    with ExitStack() as stack:
        if (size := int(os.environ.get("WORLD_SIZE", 1))) > 1 and "LOCAL_RANK" in os.environ:
            device = _device_of(settings.device, int(os.environ["LOCAL_RANK"]))
            yield stack.enter_context(_joined(device, int(os.environ["RANK"]), size, "env://"))
        elif (size := settings.processes or 1) > 1:
            yield stack.enter_context(_started([_device_of(settings.device, rank) for rank in range(size)], follow))
        else:
            yield Team(devices.choose_device(settings.device))


def _device_of(wanted: str, local_rank: int) -> torch.device:
    first = devices.choose_device(wanted)
    if first.type == "mps":
        raise UserError("An Apple GPU cannot be shared by several processes: use one, or set device to cpu.")
    if first.type == "cpu":
        return first
    if first.index + local_rank >= (count := torch.cuda.device_count()):
        raise UserError(f"There are more processes than GPUs: this machine has {count - first.index} from {first} on.")
    return torch.device("cuda", first.index + local_rank)


@contextmanager
def _joined(device: torch.device, rank: int, size: int, meeting_place: str) -> Iterator[Team]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, meeting_place, rank=rank, world_size=size)
    try:
        yield Team(device, rank, size, distributed.new_group(backend="gloo", timeout=_PATIENCE))
    except RuntimeError as error:
        # gloo has no error type of its own.
        if isinstance(error, distributed.DistError) or "gloo" in str(error):
            raise UserError(
                f"Another process of this run ended, and the last checkpoint is kept: {cause_of(error)}."
            ) from error
        raise
    finally:
        distributed.destroy_process_group()


@contextmanager
def _started(places: list[torch.device], follow: Callable[[Team], object]) -> Iterator[Team]:
    context, size, own_threads = multiprocessing.get_context("spawn"), len(places), torch.get_num_threads()
    threads = max(1, own_threads // size)
    with tempfile.TemporaryDirectory(prefix="mrigui-") as folder, ExitStack() as stack:
        meeting_place, arrivals = Path(folder, "team").as_uri(), []
        for rank in range(1, size):
            arrival, announce = context.Pipe(duplex=False)
            arguments = (follow, places[rank], rank, size, meeting_place, threads, announce)
            (process := context.Process(target=_follow, args=arguments, daemon=True)).start()
            stack.callback(process.join)
            stack.callback(process.kill)  # it writes nothing, so there is nothing to wait for
            announce.close()
            arrivals.append(stack.enter_context(arrival))
        try:
            for arrival in arrivals:
                arrival.recv()
        except EOFError as error:
            raise UserError(
                'A further training process could not start. A script must train under `if __name__ == "__main__":`.'
            ) from error
        torch.set_num_threads(threads)
        stack.callback(torch.set_num_threads, own_threads)
        yield stack.enter_context(_joined(places[0], 0, size, meeting_place))


def _follow(
    follow: Callable[[Team], object],
    device: torch.device,
    rank: int,
    size: int,
    meeting_place: str,
    threads: int,
    announce: Connection,
) -> None:
    # Ctrl-C and a scheduler's SIGTERM reach every process, and the leader needs this one until it has saved.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    torch.set_num_threads(threads)
    announce.send(None)
    with suppress(UserError), _joined(device, rank, size, meeting_place) as team:  # the leader tells the user
        follow(team)
