"""Training a sweep: its runs one after another or one on each device, then its ensembles and its tables."""

import queue
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import torch

from mrigui.engine import own_code
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.events import Ending, Finished
from mrigui.engine.library import add_to_library
from mrigui.engine.training import trainer
from mrigui.engine.training.runs import Run, RunRequest
from mrigui.errors import UserError, system_refusals
from mrigui.files import write_csv
from mrigui.workflow.sweeps.apart import train_apart
from mrigui.workflow.sweeps.ensembles import join_folds
from mrigui.workflow.sweeps.events import RunBegan, SweepListener, SweepOutcome
from mrigui.workflow.sweeps.plan import Sweep, Variant
from mrigui.workflow.sweeps.tables import runs_table, variants_table


def train_sweep(sweep: Sweep, listener: SweepListener, control: Control, on: Sequence[str] = ()) -> SweepOutcome:
    """Train the runs that are not finished. With several devices in `on`, each trains one run at a time."""
    outcome = SweepOutcome()
    waiting: queue.SimpleQueue[tuple[Variant, Run]] = queue.SimpleQueue()
    for variant in sweep.variants():
        for run in variant.runs:
            if not sweep.is_finished(run):
                waiting.put((variant, run))
    worker = _Trainer(sweep, waiting, listener, control, outcome, len(on))
    if len(on) > 1:
        with ThreadPoolExecutor(len(on)) as threads:
            list(threads.map(worker.work_on, on))
    else:
        worker.work_on(on[0] if on else None)
    _conclude(sweep, outcome)
    return outcome


@dataclass(frozen=True)
class _Trainer:
    sweep: Sweep
    waiting: queue.SimpleQueue[tuple[Variant, Run]]
    listener: SweepListener
    control: Control
    outcome: SweepOutcome
    device_count: int

    def work_on(self, device: str | None) -> None:
        """Train waiting runs on one device, until none is left or the user stops."""
        while not self.control.stopping:
            try:
                variant, run = self.waiting.get_nowait()
                with own_code.explained_errors(), system_refusals(run.folder):
                    self._train(self.sweep.request(variant, run, device))
            except (queue.Empty, Cancelled):
                return
            except UserError as error:
                self.outcome.failures.append(error.about(run.folder.name))

    def _train(self, request: RunRequest) -> None:
        folders = [run.folder for run in self.sweep.runs()]
        tell = partial(self.listener, request.run)
        tell(RunBegan(request, folders.index(request.run.folder) + 1, len(folders)))
        finished: Finished | None
        if self.device_count > 1:
            finished = train_apart(request, tell, self.control, max(1, torch.get_num_threads() // self.device_count))
        else:
            finished = trainer.train(request, tell, self.control)
        if finished and finished.model:
            self.outcome.listed.append(finished.model)
        if finished and finished.ending in (Ending.COMPLETED, Ending.NO_PROGRESS):
            self.sweep.mark_finished(request.run)


def _conclude(sweep: Sweep, outcome: SweepOutcome) -> None:
    """Write the tables, and list the ensemble of each variant whose folds are all finished."""
    finished = [run for run in sweep.runs() if sweep.is_finished(run)]
    outcome.is_whole = len(finished) == len(sweep.runs())
    if not finished:
        return
    write_csv(sweep.folder / "runs.csv", runs_table(finished))
    write_csv(sweep.folder / "summary.csv", variants_table(sweep))
    if sweep.folds == 1:
        return
    if reason := sweep.task.why_no_ensemble:
        outcome.notes.append(
            f"The folds of {sweep.task.name} make no ensemble, since {reason}. "
            "To use a fold's model, name its run's folder."
        )
        return
    for variant in sweep.variants():
        if all(map(sweep.is_finished, variant.runs)):
            try:
                outcome.listed.append(add_to_library(join_folds(sweep, variant), variant.name))
            except UserError as error:
                outcome.failures.append(error)
