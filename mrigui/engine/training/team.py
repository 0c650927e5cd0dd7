"""The processes that train one run together. Rank 0 leads: it alone decides, validates and writes."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, distributed

from mrigui.engine.hardware import devices
from mrigui.engine.hardware.trial import fault_of
from mrigui.engine.settings import TrainingSettings
from mrigui.errors import UserError, cause_of
from mrigui.files import scratch_folder

Value = TypeVar("Value")
# The others wait for an order while the leader validates or is paused. A process that dies is noticed at once.
_PATIENCE = timedelta(days=30)


class Action(IntEnum):
    """What the leader can tell the other processes to do."""

    STEP = 0
    REPORT = 1
    LEAVE = 2


class Order(NamedTuple):
    """One message from the leader. The step's number and the learning rate's factor go with `Action.STEP`."""

    action: Action
    step: int
    rate_factor: float


@dataclass(frozen=True)
class Team:
    """One process's view of the team. With a size of 1, it trains alone.

    Every process must call the same methods in the same order.
    """

    device: torch.device
    rank: int = 0
    size: int = 1
    messages: Any = None
    """A process group on the CPU, so that an order never waits for a GPU."""

    def order(self, action: Action = Action.LEAVE, step: int = 0, rate_factor: float = 0.0) -> Order:
        """Give an order, or wait for one: every process gets what the leader passed."""
        if self.size == 1:
            return Order(action, step, rate_factor)
        message = torch.tensor([action, step, rate_factor], dtype=torch.float64)
        distributed.broadcast(message, 0, self.messages)
        sent_action, sent_step, sent_factor = message.tolist()
        return Order(Action(int(sent_action)), int(sent_step), sent_factor)

    def from_leader(self, value: Value) -> Value:
        """The value that the leader passed."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, 0, self.messages)
        return box[0]

    def from_each(self, value: Value) -> list[Value]:
        """The values that the processes passed, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, self.messages)
        return values

    def mean(self, values: Tensor) -> Tensor:
        """Replace the values by their mean over the processes, in place, and return them."""
        if self.size > 1:
            distributed.all_reduce(values.div_(self.size))
        return values


@contextmanager
def assembled(settings: TrainingSettings, follow: Callable[[Team], object]) -> Iterator[Team]:
    """Join the team that torchrun started, or else start one here, in which each further process runs `follow`."""
    torchrun_size = int(os.environ.get("WORLD_SIZE", 1))
    own_size = settings.processes or 1
    if torchrun_size > 1 and "LOCAL_RANK" in os.environ:
        device = _device_of(settings.device, int(os.environ["LOCAL_RANK"]))
        with _joined(device, int(os.environ["RANK"]), torchrun_size, "env://") as team:
            yield team
    elif own_size > 1:
        rank_devices = [_device_of(settings.device, rank) for rank in range(own_size)]
        with _started(rank_devices, follow) as team:
            yield team
    else:
        yield Team(devices.choose_device(settings.device))


def _device_of(wanted: str, local_rank: int) -> torch.device:
    """The device of one of this machine's processes: the CPU, or a card of its own from the wanted one on."""
    # Choosing a card tries it, which would take some of the first card's memory for each process.
    is_card = wanted.startswith(("auto", "cuda")) and torch.cuda.is_available()
    first = torch.device("cuda", int(wanted.partition(":")[2] or 0)) if is_card else devices.choose_device(wanted)
    if first.type == "mps":
        raise UserError("An Apple GPU cannot be shared by several processes: use one, or set device to cpu.")
    if first.type == "cpu":
        return first
    count = torch.cuda.device_count()
    if first.index + local_rank >= count:
        left = max(0, count - first.index)
        raise UserError(f"There are more processes than GPUs: this machine has {left} from {first} on.")
    return torch.device("cuda", first.index + local_rank)


@contextmanager
def _joined(device: torch.device, rank: int, size: int, meeting_place: str) -> Iterator[Team]:
    """Meet the other processes, and report it as a `UserError` if one of them ends too soon."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, meeting_place, rank=rank, world_size=size)
    try:
        team = Team(device, rank, size, distributed.new_group(backend="gloo", timeout=_PATIENCE))
        # Every process hears of a card that does not work, so that none is left waiting.
        faults = [fault for fault in team.from_each(fault_of(str(device))) if fault]
        if faults:
            raise UserError(faults[0])
        yield team
    except (RuntimeError, MemoryError) as error:
        if backend == "nccl":
            # Destroying the group would wait for gradients that a failed process never sends.
            distributed.distributed_c10d._abort_process_group()
        # gloo has no error type of its own.
        if isinstance(error, distributed.DistError) or "gloo" in str(error):
            raise UserError(
                f"Another process of this run ended, and the last checkpoint is kept: {cause_of(error)}."
            ) from error
        raise
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


@contextmanager
def _started(rank_devices: list[torch.device], follow: Callable[[Team], object]) -> Iterator[Team]:
    """Start a process for each device but the first, and lead them. They share this process's number of threads."""
    context = multiprocessing.get_context("spawn")
    size = len(rank_devices)
    own_threads = torch.get_num_threads()
    threads = max(1, own_threads // size)
    with scratch_folder() as folder, ExitStack() as stack:
        meeting_place = Path(folder, "team").as_uri()
        arrivals = []
        for rank in range(1, size):
            arrival, announce = context.Pipe(duplex=False)
            arguments = (follow, rank_devices[rank], rank, size, meeting_place, threads, announce)
            process = context.Process(target=_follow, args=arguments, daemon=True)
            process.start()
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
        yield stack.enter_context(_joined(rank_devices[0], 0, size, meeting_place))


def _follow(
    follow: Callable[[Team], object],
    device: torch.device,
    rank: int,
    size: int,
    meeting_place: str,
    threads: int,
    announce: Connection,
) -> None:
    """What a further process runs: it says that it has started, joins the team, and follows."""
    # Ctrl-C and a scheduler's SIGTERM reach every process, and the leader needs this one until it has saved.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    torch.set_num_threads(threads)
    announce.send(None)
    with suppress(UserError), _joined(device, rank, size, meeting_place) as team:  # the leader tells the user
        follow(team)
