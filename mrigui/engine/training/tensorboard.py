"""Writing a run's curves, previews, settings and best scores for TensorBoard.

torch's SummaryWriter writes from a thread of its own, where a full disk would go unnoticed.
"""

import io
import time
from collections.abc import Mapping
from typing import Any

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from mrigui.engine.events import Finished, Previewed, TrainingEvent
from mrigui.engine.models import read_model
from mrigui.engine.pictures import grid_png
from mrigui.engine.settings import as_text
from mrigui.engine.training.history import BEST, points_of
from mrigui.engine.training.runs import Run
from mrigui.files import write_errors

_RGB = 3


class TensorBoardWriter:
    """A listener that appends curves and previews to a TensorBoard event file."""

    def __init__(self, run: Run, resumed_at: int | None, settings: Mapping[str, object]) -> None:
        self._best_model = run.best
        self._path = run.tensorboard / f"events.out.tfevents.{time.time_ns()}.mrigui"
        self._write(0, file_version="brain.Event:2")
        if resumed_at is not None:
            # TensorBoard then hides what an interrupted run logged past its checkpoint.
            self._write(resumed_at + 1, session_log=SessionLog(status=SessionLog.START))
        plain = {name: value if isinstance(value, int | float) else as_text(value) for name, value in settings.items()}
        self._write(0 if resumed_at is None else resumed_at + 1, summary=hparams_pb(plain, trial_id=run.folder.name))

    def __call__(self, event: TrainingEvent) -> None:
        if isinstance(event, Previewed):
            self._write_preview(event)
        elif isinstance(event, Finished):
            self._write_best_scores(event.step)
        else:
            self._write_curves(event)

    def _write_best_scores(self, step: int) -> None:
        """Write the best model's scores. The HParams table shows each curve's last value, which may not be its best."""
        if self._best_model.exists():
            scores = read_model(self._best_model).metadata.card.scores
            values = [Summary.Value(tag=f"best/{name}", simple_value=value) for name, value in scores.items()]
            self._write(step, summary=Summary(value=values))

    def _write_preview(self, event: Previewed) -> None:
        png = grid_png(event.rows[:1])
        width, height = Image.open(io.BytesIO(png)).size
        image = Summary.Image(width=width, height=height, colorspace=_RGB, encoded_image_string=png)
        self._write(event.step, summary=Summary(value=[Summary.Value(tag="preview", image=image)]))

    def _write_curves(self, event: TrainingEvent) -> None:
        """Write one point for each curve: the mean of the event's values, at its last step."""
        curves = {name: points for name, points in points_of(event).items() if name != BEST}
        if not curves:
            return
        means = [Summary.Value(tag=name, simple_value=points.values.mean()) for name, points in curves.items()]
        last_step = max(points.steps[-1] for points in curves.values())
        self._write(int(last_step), summary=Summary(value=means))

    def _write(self, step: int, **content: Any) -> None:
        with write_errors(self._path):
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
