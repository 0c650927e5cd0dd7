"""`mrigui check`."""

from pathlib import Path

from mrigui.engine.overlap import warnings_on_split
from mrigui.engine.pictures import grid_png
from mrigui.engine.task import DataReport, DataSource
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import starting_model
from mrigui.errors import UserError
from mrigui.files import file_safe, unused, write_bytes
from mrigui.tasks import find_task
from mrigui.terminal.output import print_table, progress_bar, say, warn
from mrigui.terminal.training import with_file


def check(given: Config, config: Path | None, out: Path | None) -> None:
    """Read a data set as training would, and print its cases and their split. `out` gets a picture of each case."""
    wanted = with_file(given, config)
    if not wanted.task or not wanted.data:
        raise UserError("Give a task and its data: mrigui check TASK --data DIR.")
    task = find_task(wanted.task)
    settings = task.training_settings.parse(wanted.settings)
    source = DataSource(wanted.data, wanted.validation, starting_model(task, settings))
    with progress_bar() as bar:
        row = bar.add_task("", total=None)
        report = task.load_data(source, settings, lambda text: bar.update(row, description=text)).report
    rows = [(case.name, case.use, case.subject, case.detail) for case in report.cases]
    print_table(("case", "used for", "subject", "size"), rows)
    for text in (*report.problems, *report.notes):
        warn(text)
    for text in (*report.warnings, *warnings_on_split(report)):
        warn(text, "warning")
    say(report.summary)
    if out:
        _write_pictures(report, out)


def _write_pictures(report: DataReport, folder: Path) -> None:
    stems: list[str] = []
    for case in report.cases:
        if case.picture:
            stems.append(unused(file_safe(case.name), stems))
            write_bytes(folder / f"{stems[-1]}.png", grid_png([case.picture()]))
    say(f"{len(stems)} pictures are in {folder}")
