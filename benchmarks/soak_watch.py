"""SIGKILL `mrigui watch` at random moments while studies arrive, and count what a real archive holds in the end.

.venv/bin/python benchmarks/soak_watch.py [STUDIES]

Every second study is a patient's second visit. The archive is Orthanc, on loopback, and is down for a part of the time.
"""

import json
import multiprocessing
import os
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from mrigui.cli import main as command
from mrigui.clinic.archive.node_list import save_nodes
from mrigui.tasks import TASKS
from tests.orthanc import running_orthanc, series_on
from tests.watching import Spots, write_routine, write_study

KILLS_PER_STUDY = 4
DATES = ("20230101", "20240229")
SLICES = 12
PRELOADED = [
    "mrigui.terminal.watching",
    "mrigui.gui.clinic.documents",
    "mrigui.workflow.dicom_out",
    "highdicom",
    "torch",
]


def watch(scratch, *options):
    """Run the command without its output. This is what each child process does."""
    TASKS["spots"] = Spots()
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(scratch / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream.fileno())
    folders = [str(scratch / "in"), "-o", str(scratch / "out")]
    command(["watch", *folders, "--routine", "spots", "--send", "Orthanc", "--wait", "0", *options])


def stages(scratch):
    """Name how far each study had come, of those that are not finished."""
    for path in scratch.glob("out/.watch/*.json"):
        record = json.loads(path.read_bytes())
        if record["stage"] != "done" or record["unsent"]:
            yield "sending" if record["unsent"] else record["stage"]


class Soak:
    """Lets studies arrive, and starts and kills the watcher."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload(PRELOADED)
        self.count = 0
        self.kills = Counter()
        self.seconds_per_study = 0.0

    def arrive(self):
        """Move the next study into the watched folder."""
        patient, visit = divmod(self.count, len(DATES))
        files = write_study(self.scratch / "new", f"P{patient}", DATES[visit], number=1 + visit, slices=SLICES)
        files[0].parent.rename(self.scratch / "in" / f"study{self.count}")
        self.count += 1

    def start(self, *options):
        process = self.context.Process(target=watch, args=(self.scratch, *options))
        process.start()
        return process

    def finish(self):
        """Let a watcher do all that is left."""
        process = self.start("--once")
        began = time.monotonic()
        process.join()
        assert process.exitcode == 0, (self.scratch / "log").read_text()
        return time.monotonic() - began

    def with_kills(self, study_count):
        for _ in range(study_count):
            self.arrive()
            for _ in range(KILLS_PER_STUDY):
                process = self.start()
                time.sleep(random.uniform(0.2, 1.1) * self.seconds_per_study)
                process.kill()
                process.join()
                assert process.exitcode == -signal.SIGKILL, (self.scratch / "log").read_text()
                unfinished = set(stages(self.scratch))
                self.kills[next((stage for stage in ("running", "sending") if stage in unfinished), "other")] += 1
                if not unfinished:
                    break


def held_for(node, patient):
    """Count a patient's series in the archive, by modality and number of images."""
    return Counter((series.modality, series.images) for series in series_on(node, f"P{patient}"))


def main(study_count):
    """Soak, and compare each patient's series with those of the first, whose watcher was left alone."""
    from common import SCRATCH  # here, or each child process would make a scratch folder of its own

    random.seed(0)
    write_routine(Path(os.environ["MRIGUI_HOME"]))
    for name in ("in", "archive"):
        (SCRATCH / name).mkdir()
    soak = Soak(SCRATCH)
    with running_orthanc(SCRATCH / "archive") as node:
        save_nodes([node])
        for _ in DATES:
            soak.arrive()
            soak.seconds_per_study = soak.finish()
        soak.with_kills(study_count // 2 - 2)
    soak.with_kills(2)
    with running_orthanc(SCRATCH / "archive") as node:
        save_nodes([node])
        soak.with_kills(study_count // 2)
        soak.finish()
        left_alone, *killed = (held_for(node, patient) for patient in range(soak.count // len(DATES)))
    print(f"{soak.kills.total()} kills, by what was unfinished: {dict(soak.kills)}")
    print(f"each patient should have {dict(left_alone)}: {killed.count(left_alone)} of {len(killed)} have just that")
    assert left_alone["SEG", 1] == len(DATES)
    assert all(held == left_alone for held in killed)
    assert len(list(SCRATCH.glob("out/study*/*_report.pdf"))) == soak.count


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
