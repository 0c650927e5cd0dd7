"""The command line. Each command imports what it needs, so that none waits for torch or Qt without cause."""

import argparse
import multiprocessing
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrigui import __version__
from mrigui.engine import own_code
from mrigui.errors import UserError, system_refusals
from mrigui.files import remove_abandoned_scratch
from mrigui.terminal import process
from mrigui.workflow.stop_signals import stop_in_good_order

if TYPE_CHECKING:
    from mrigui.workflow.routines.queue import Reporter

_USER_ERROR_STATUS = 2

app = typer.Typer(
    help="Deep learning on MRI. `mrigui [PATH]...` opens the window; `mrigui --sample` opens it on a synthetic head. "
    "Any command takes `--plugin FILE`, which loads a Python file with your own network or task.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# With `readable`, Typer would refuse the whole command for one locked input, and print its usage.
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A name from `mrigui models`, or a model file.")]
Scans = Annotated[Path, typer.Argument(metavar="PATH", readable=False, help="A file, a folder or a zip.")]
Out = Annotated[Path, typer.Option("-o", "--out", metavar="DIR", readable=False, help="The folder to write to.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; see docs/settings.md.")]
Format = Annotated[str, typer.Option("--format", metavar="nifti|dicom", help="What to write.")]
NoReport = Annotated[bool, typer.Option("--no-report", help="Write the results only, which needs no Qt.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TaskName = Annotated[str | None, typer.Argument(metavar="[TASK]", help="What to train, such as denoise.")]
TrainingFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", readable=False, help="The training data: a folder, or a CSV manifest.")
]
ValidationFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", readable=False, help="Validation data, in place of a split.")
]
ConfigFile = Annotated[Path | None, typer.Option(metavar="FILE", readable=False, help="Settings, as TOML.")]


@app.command("open")
def open_window(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", readable=False, help="Scans to open.")
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Open the built-in synthetic head.")] = False,
) -> None:
    """Open the window. This is what `mrigui` does with no command."""
    from mrigui.gui.system import has_display, missing_libraries_advice

    if not has_display():
        if not sample:
            raise UserError(_no_display_message(paths or []))
        from mrigui.terminal.demo import demo

        demo(Path("mrigui-sample"))
        return
    if advice := missing_libraries_advice():
        raise UserError(advice)
    from mrigui.gui.app import run

    raise typer.Exit(run(paths or [], sample))


def _no_display_message(paths: list[Path]) -> str:
    """Say that no window can open. A path that does not exist may well be a mistyped command."""
    no_display = "no display to open a window on: see `mrigui --help`."
    for path in paths:
        if not path.exists():
            return f"{path} is neither a command nor a file, and there is {no_display}"
    return f"There is {no_display}"


@app.command()
def models(as_json: Json = False) -> None:
    """List bundled and trained models, and training-free methods."""
    from mrigui.terminal import models

    models.models(as_json)


@app.command()
def info(path: Scans, as_json: Json = False) -> None:
    """Say what is in a file or folder."""
    from mrigui.terminal import scans

    with system_refusals(path):
        scans.info(path, as_json)


@app.command()
def convert(path: Scans, out: Out) -> None:
    """Write every volume found as .nii.gz, with a BIDS sidecar."""
    from mrigui.terminal import scans

    with system_refusals(path):
        scans.convert(path, out)


@app.command()
def deidentify(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", readable=False, help="DICOM files, folders or zips.")
    ],
    out: Out,
    name: Annotated[str, typer.Option(help="The patient's new name and ID. By default, it is drawn at random.")] = "",
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Also remove the time between visits, contrasts' names and all private fields."),
    ] = False,
) -> None:
    """Copy DICOM studies without what identifies the patient. Faces and burnt-in text remain."""
    from mrigui.terminal import sharing

    with system_refusals(paths[0]):
        sharing.deidentify(paths, out, name, strict)


@app.command()
def infer(
    model: ModelName,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", readable=False, help="One case each: a file, folder or zip.")
    ],
    out: Out,
    settings: Set = None,
    output_format: Format = "nifti",
    milliseconds: Annotated[
        bool, typer.Option("--milliseconds", help="In DICOM: times in ms and probabilities in %, for other viewers.")
    ] = False,
    overlay: Annotated[bool, typer.Option("--overlay", help="In DICOM: labels as colour images too.")] = False,
    measurements: Annotated[
        bool, typer.Option("--measurements", help="In DICOM: the volumes of labels as a structured report too.")
    ] = False,
) -> None:
    """Run a model on scans. Cases that are finished in DIR already are not run again."""
    from mrigui.engine.settings import assignments
    from mrigui.terminal import models
    from mrigui.workflow.sidecars import DicomOptions

    dicom = DicomOptions(milliseconds, overlay, measurements)
    models.infer(model, inputs, out, assignments(settings or ()), output_format, dicom)


@app.command("run")
def run_routine(
    routine: Annotated[
        str | None, typer.Argument(metavar="ROUTINE", help="A name from --list, or a routine's file.")
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="INPUT...", readable=False, help="One patient each: a file, folder or zip."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="DIR", readable=False, help="The folder to write to.")
    ] = None,
    lists: Annotated[bool, typer.Option("--list", help="List the routines.")] = False,
    no_report: NoReport = False,
    output_format: Annotated[
        str, typer.Option("--format", metavar="nifti|dicom", help="With dicom, all is written as DICOM too.")
    ] = "nifti",
) -> None:
    """Answer a question about each patient, with results, tables and a report. It needs no display."""
    from mrigui.terminal import routines

    if lists:
        routines.list_routines()
    elif routine and inputs and out:
        routines.run(routine, inputs, out, None if no_report else _reporter, output_format)
    else:
        raise UserError("Give a routine, its inputs and a folder: mrigui run ROUTINE INPUT... -o DIR. Or see --list.")


@app.command()
def watch(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", readable=False, help="Where studies arrive.")],
    routine: Annotated[str, typer.Option(metavar="NAME", help="A name from `mrigui run --list`, or a routine's file.")],
    out: Out,
    send: Annotated[str, typer.Option(metavar="NODE", help="Send the results to this PACS node.")] = "",
    wait: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How long a study must not grow. By default, 60.")
    ] = None,
    output_format: Format = "nifti",
    no_report: NoReport = False,
    once: Annotated[bool, typer.Option("--once", help="End when all that is there has had its turn.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Run the studies again that failed before.")] = False,
) -> None:
    """Run a routine on each study that arrives in a folder. After any interruption, start it again."""
    from mrigui.terminal import watching

    with system_refusals(out):
        watcher = watching.watcher_of(routine, folder, out, send, wait, output_format)
        watcher.reporter = None if no_report else _reporter()
        watching.watch(watcher, once, retry)


def _reporter() -> "Reporter":
    from mrigui.gui.system import missing_libraries_advice

    if advice := missing_libraries_advice(offscreen=True):
        raise UserError(f"The report is drawn with Qt, unless you pass --no-report. {advice}")
    from mrigui.gui.clinic.documents import reporter_without_display

    return reporter_without_display()


@app.command()
def check(
    task: TaskName = None,
    data: TrainingFolder = None,
    validation: ValidationFolder = None,
    config: ConfigFile = None,
    settings: Set = None,
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="DIR", readable=False, help="Write a picture of each case.")
    ] = None,
) -> None:
    """List the cases of a data set, their split and the files that are left out, and train nothing."""
    from mrigui.engine.settings import assignments
    from mrigui.engine.training.config import Config
    from mrigui.terminal import checking

    with system_refusals(data or "The data"):
        checking.check(Config(assignments(settings or ()), task, data, validation), config, out)


@app.command()
def train(
    run: Annotated[
        Path,
        typer.Option(
            "--run",
            "--run-dir",
            metavar="DIR",
            readable=False,
            help="The run's folder. A run that is there is resumed.",
        ),
    ],
    task: TaskName = None,
    data: TrainingFolder = None,
    validation: ValidationFolder = None,
    config: ConfigFile = None,
    settings: Set = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start over, deleting the run that is there.")] = False,
) -> None:
    """Train a model, or resume a run."""
    from mrigui.engine.settings import assignments
    from mrigui.engine.training.config import Config
    from mrigui.terminal import training

    given = Config(assignments(settings or ()), task, data, validation)
    with system_refusals(run):
        training.train(given, run, config, overwrite)


@app.command()
def evaluate(
    model: ModelName,
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", readable=False, help="Test cases, laid out like training data.")
    ],
    out: Annotated[
        Path | None,
        typer.Option("-o", "--out", metavar="DIR", readable=False, help="Also write a CSV, predictions and pictures."),
    ] = None,
    against: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="A further model to score on the same cases.")
    ] = None,
    exports: Annotated[
        list[Path] | None,
        typer.Option(
            "--export", metavar="FILE", readable=False, help="A .csv, .md or .tex table, or .svg or .pdf panels."
        ),
    ] = None,
    settings: Set = None,
    as_json: Json = False,
) -> None:
    """Score a model case by case, beside the task's plain baseline or beside other models."""
    from mrigui.engine.settings import assignments
    from mrigui.terminal import evaluating

    with system_refusals(folder):
        evaluating.evaluate([model, *(against or ())], folder, out, exports or (), assignments(settings or ()), as_json)


@app.command()
def sweep(
    run: Annotated[
        Path, typer.Option(metavar="DIR", readable=False, help="The sweep's folder. A sweep that is there is resumed.")
    ],
    task: TaskName = None,
    data: TrainingFolder = None,
    validation: ValidationFolder = None,
    config: ConfigFile = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help="A setting, and values to try.")] = None,
    folds: Annotated[int | None, typer.Option(metavar="N", help="Cross-validate in N folds, by subject.")] = None,
    devices: Annotated[
        str, typer.Option(metavar="cuda:0,cuda:1", help="Train one run at a time on each of these devices.")
    ] = "",
    settings: Set = None,
) -> None:
    """Train each combination of some settings, and each fold. The folds become one ensemble model."""
    from mrigui.engine.settings import assignments
    from mrigui.engine.training.config import Config
    from mrigui.terminal import sweeping
    from mrigui.workflow.sweeps.plan import device_names

    values = assignments(settings or ()) | ({} if folds is None else {"folds": str(folds)})
    with system_refusals(run):
        sweeping.sweep(Config(values, task, data, validation), run, config, vary or (), device_names(devices))


@app.command()
def runs(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", readable=False, help="Runs, or sweeps.")],
    exports: Annotated[
        list[Path] | None,
        typer.Option("--export", metavar="FILE", readable=False, help="A .csv table, or .svg or .pdf curves."),
    ] = None,
) -> None:
    """List runs with the settings that differ among them, and their scores."""
    from mrigui.terminal import runs

    runs.compare_runs(folders, exports or ())


@app.command("import")
def import_folder(
    task: Annotated[str, typer.Argument(metavar="TASK", help="segment, for nnU-Net's results or a MONAI bundle.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", readable=False, help="The other program's model.")],
    name: Annotated[str | None, typer.Option(help="What to list it as. By default, the folder's name.")] = None,
) -> None:
    """Add a model from another program to the list."""
    from mrigui.terminal import models

    with system_refusals(folder):
        models.import_folder(task, folder, name)


@app.command()
def export(
    model: ModelName,
    file: Annotated[Path, typer.Argument(metavar="FILE", readable=False, help="A .safetensors or .onnx file.")],
) -> None:
    """Write a model to a file, to share it or to run its network elsewhere."""
    from mrigui.terminal import models

    with system_refusals(file):
        models.export(model, file)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Say what this machine can do, check each device, and say how to mend a problem."""
    from mrigui.gui.system import has_display, missing_libraries_advice
    from mrigui.terminal import doctor

    doctor.doctor(as_json, [missing_libraries_advice()] if has_display() else [])


def main(arguments: list[str] | None = None) -> None:
    """Run the `mrigui` command. A program that passes `arguments` keeps its own process as it is."""
    multiprocessing.freeze_support()
    words = sys.argv[1:] if arguments is None else arguments
    if words[:2] == ["--", "train"]:  # the end of torchrun's own options
        words = words[1:]
    if words == ["--version"]:
        print(f"mrigui {__version__}")
        return
    plugins, words = _without_plugins(words)
    if not words or words[0] not in {*_command_names(), "-h", "--help"}:
        words = ["open", *words]
    if arguments is None:
        process.print_any_character()
        process.tune(opens_window=words[0] == "open")
    try:
        with stop_in_good_order() if arguments is None else nullcontext(), system_refusals("this command"):
            remove_abandoned_scratch()
            _run_command(words, plugins)
    except UserError as error:
        from mrigui.terminal.output import warn_of_error

        warn_of_error(error)
        sys.exit(_USER_ERROR_STATUS)


def _without_plugins(words: list[str]) -> tuple[list[Path], list[str]]:
    """Take out each `--plugin FILE`, which any command accepts. Return the files, and the other words."""
    parser = argparse.ArgumentParser("mrigui", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", type=Path, default=[], metavar="FILE")
    options_end = words.index("--") if "--" in words else len(words)
    found, others = parser.parse_known_args(words[:options_end])
    return found.plugin, [*others, *words[options_end:]]


def _run_command(words: list[str], plugins: list[Path]) -> None:
    with own_code.explained_errors():
        for file in plugins:
            from mrigui.tasks import load_own_file

            load_own_file(file)
        app(words, prog_name="mrigui")


def _command_names() -> set[str]:
    return {command.name or getattr(command.callback, "__name__", "") for command in app.registered_commands}
