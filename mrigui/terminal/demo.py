"""`mrigui --sample` where there is no display: a short training and a test of its model, in the terminal."""

from pathlib import Path

from mrigui.engine.control import Control
from mrigui.engine.evaluation import evaluate
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import request_run
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.sample import head_labels, head_scan
from mrigui.tasks import find_model, find_task
from mrigui.terminal.output import say, scores_text
from mrigui.terminal.training import run_in_terminal

_STEPS = 150
_VALIDATIONS = 5


def demo(folder: Path) -> None:
    """Train a denoiser on synthetic heads, and score it on one more. All files go into `folder`."""
    task = find_task("denoise")
    say("There is no display, so the sample runs here: a short training on synthetic heads, then tiled inference.")
    data = task.write_sample_data(folder / "training-data")
    settings = {"steps": _STEPS, "validate_every": _STEPS // _VALIDATIONS, "about": "A quick trial on synthetic heads."}
    request = request_run(folder / "sample-run", Config(settings, task.name, data), find_task, overwrite=True)
    run_in_terminal(request)

    test_data = folder / "test-data"
    results = folder / "results"
    write_nifti(head_scan(head_labels()), test_data / "synthetic_head.nii.gz")
    model = find_model(str(request.run.best))
    evaluation = evaluate(task, model, test_data, task.inference_settings(), results, Control())
    say(f"on a synthetic head that it has not seen: {scores_text(evaluation.mean.metrics)}")
    say(f"picture: {(results / 'synthetic_head.png').absolute()}")
