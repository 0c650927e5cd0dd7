"""`mrigui --sample` with no display: the window's job, in the terminal."""

from pathlib import Path

from mrigui.engine.control import Control
from mrigui.engine.evaluation import evaluate
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import request_run
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.sample import head_labels, head_scan
from mrigui.tasks import find_model, find_task
from mrigui.terminal.output import say
from mrigui.terminal.training import run_in_terminal

_STEPS = 150


def demo(folder: Path) -> None:
    task = find_task("denoise")
    say("There is no display, so the sample runs here: a short training on synthetic heads, then tiled inference.")
    data = task.write_sample_data(folder / "training-data")
    settings = {"steps": _STEPS, "validate_every": _STEPS // 5, "about": "A quick trial on synthetic heads."}
    request = request_run(folder / "sample-run", Config(settings, task.name, data), find_task, overwrite=True)
    run_in_terminal(request)
    write_nifti(head_scan(head_labels()), folder / "test-data" / "synthetic_head.nii.gz")
    model, results = find_model(str(request.run.best)), folder / "results"
    scores = evaluate(task, model, folder / "test-data", task.inference_settings(), results, Control()).mean.metrics
    say(
        "on a synthetic head that it has not seen: "
        + ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
    )
    say(f"picture: {(results / 'synthetic_head.png').absolute()}")
