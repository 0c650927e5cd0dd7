import csv
import json
import os
import shutil
import zipfile
from collections import defaultdict
from contextlib import contextmanager

import pytest

from mrigui.clinic.archive import connecting, sending
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.node_list import save_nodes
from mrigui.engine.events import Notice
from mrigui.errors import UserError
from mrigui.scans.opening import files_under
from mrigui.tasks import TASKS
from mrigui.workflow.routines.library import find_question
from mrigui.workflow.sidecars import read_sidecar
from mrigui.workflow.watching.watcher import Watcher
from tests.helpers import ramp, save_nifti
from tests.orthanc import series_on
from tests.watching import SpotLabeller, Spots, write_routine, write_study

QUIET = 60


class Archive:
    """Keeps what it is sent, by UID, as a PACS does."""

    def __init__(self):
        self.instances = {}
        self.transfers = 0
        self.is_up = True
        self.refused = ""
        self.after_each = lambda: None

    def echo(self, *_):
        if not self.is_up:
            raise UserError("It is down.")

    def send(self, _node, instances, _progress):
        self.echo()
        if instances[0].Modality == self.refused:
            raise UserError(f"It takes no {self.refused}.")
        for instance in instances:
            self.instances[instance.SOPInstanceUID] = instance
            self.transfers += 1
            self.after_each()

    def series(self, modality=None):
        """The study's date, the modality and the number of images of each series."""
        by_uid = defaultdict(list)
        for instance in self.instances.values():
            by_uid[instance.SeriesInstanceUID].append(instance)
        found = [(each[0].StudyDate, each[0].Modality, len(each)) for each in by_uid.values()]
        return sorted(each for each in found if modality in (None, each[1]))


class Site:
    """A watched folder with a clock that the test moves."""

    def __init__(self, folder):
        self.inbox = folder / "in"
        self.inbox.mkdir()
        self.out = folder / "out"
        self.now = 0
        self.notes = []

    def watcher(self, node=""):
        def listen(event):
            if isinstance(event, Notice):
                self.notes.append(event.text)

        question = find_question("spots")
        return Watcher(
            question, self.inbox, self.out, node, quiet_seconds=QUIET, listener=listen, clock=lambda: self.now
        )

    @contextmanager
    def watching(self, node="", retry=False):
        with self.watcher(node).session(retry) as self.session:
            yield

    def wait(self, seconds=QUIET):
        """Let the watcher look, let time pass, and let it do all that it then can. Returns each study's status."""
        for passed in (0, seconds):
            self.now += passed
            while self.session.step():
                pass
        return {name: row["status"] for name, row in self.rows().items()}

    def rows(self):
        with (self.out / "studies.csv").open(encoding="utf-8-sig") as file:
            return {row["study"]: row for row in csv.DictReader(file)}

    def results(self):
        return sorted(path.name for path in self.out.iterdir() if path.is_dir() and path.name != ".watch")


@pytest.fixture
def site(tmp_path, home, monkeypatch):
    monkeypatch.setitem(TASKS, "spots", Spots())
    write_routine(home)
    return Site(tmp_path)


@pytest.fixture
def archive(monkeypatch):
    archive = Archive()
    save_nodes([Node(name="Archive", host="127.0.0.1")])
    monkeypatch.setattr(sending, "send", archive.send)
    monkeypatch.setattr(connecting, "echo", archive.echo)
    return archive


def labelled_scans(folder):
    """The names of the scans that the labels in a folder of results were made from."""
    sidecars = map(read_sidecar, folder.glob("*_labels.json"))
    return sorted(each.name for sidecar in sidecars for each in sidecar.provenance.inputs)


def test_a_heap_of_files_is_sorted_into_studies_and_each_runs_once_it_alone_is_quiet(site, tmp_path):
    site.out = site.inbox / "results"
    first = write_study(tmp_path, "P1", AccessionNumber="A17")
    second = write_study(tmp_path, "P2", number=2)
    with site.watching():
        for file in (*first, second[0]):
            shutil.copy2(file, site.inbox / file.stem)
        assert site.wait(QUIET - 1) == {"A17_2024-02-29": "arriving", "study_2024-02-29": "arriving"}
        shutil.copy2(second[1], site.inbox)
        shutil.copy2(second[2], site.inbox / "last.dcm.part")
        assert site.wait(1) == {"A17_2024-02-29": "done", "study_2024-02-29": "arriving"}
        (site.inbox / "last.dcm.part").rename(site.inbox / "last.dcm")
        assert site.wait(QUIET - 1)["study_2024-02-29"] == "arriving"
        assert set(site.wait(1).values()) == {"done"}
        assert len(site.wait()) == 2  # its own results are no arrivals
    assert [labelled_scans(site.out / name) for name in site.results()] == [["1_T1"], ["2_T1"]]


def test_a_zip_that_is_cut_off_is_listed_until_it_is_whole_and_other_arrivals_are_listed_with_reasons(site, tmp_path):
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as packed:
        for file in (*write_study(tmp_path, "P1"), *write_study(tmp_path, "P2", "20240301", number=2)):
            packed.write(file, file.name)
    content = (tmp_path / "two.zip").read_bytes()
    (site.inbox / "two.zip").write_bytes(content[:-50])
    (site.inbox / "more.tar.gz").write_bytes(b"?")
    (site.inbox / "letter.txt").write_text("Dear colleague")
    write_study(site.inbox / "knee", "P3", contrast="DWI")
    cut = write_study(site.inbox / "cut", "P4")[0]
    whole = cut.read_bytes()
    cut.write_bytes(whole[:-10])
    save_nifti(site.inbox / "sub-01" / "T1.nii", ramp() / 7)
    with site.watching():
        assert [name for name, status in site.wait().items() if status != "failed"] == ["sub-01"]
        reasons = {name: row["reason"] for name, row in site.rows().items()}
        assert "two.zip is cut off" in reasons["two"]
        assert "another way than zip" in reasons["more.tar.gz"]
        assert reasons["knee_2024-02-29"] == "spots does not fit knee_2024-02-29. There is no T1 or FLAIR scan."
        assert reasons["cut_2024-02-29"].startswith(f"{cut} is cut off")
        (site.inbox / "two.zip").write_bytes(content)
        cut.write_bytes(whole)
        assert "two" not in site.wait()
    assert site.results() == ["cut_2024-02-29", "sub-01", "two_2024-02-29", "two_2024-03-01"]
    assert labelled_scans(site.out / "two_2024-03-01") == ["2_T1"]


def test_priors_are_used_and_not_sent_again_and_a_namesake_is_no_prior(site, archive):
    write_study(site.inbox / "old", date="20230101", PatientBirthDate="19500101")
    write_study(site.inbox / "namesake", date="20230601", number=2, PatientBirthDate="19880808")
    with site.watching("archive"):
        site.wait()
        write_study(site.inbox / "new", number=3, PatientBirthDate="19500101")
        assert set(site.wait().values()) == {"sent"}
        assert labelled_scans(site.out / "new_2024-02-29") == ["1_T1", "3_T1"]
        assert [date for date, *_ in archive.series("SEG")] == ["20230101", "20230601", "20240229"]
        transfers = archive.transfers
        shutil.rmtree(site.inbox / "old")
        write_study(site.inbox / "new", contrast="DWI", number=4, PatientBirthDate="19500101")
        site.wait()
        (site.inbox / "new" / "s3_000.dcm").unlink()
        site.wait()
    assert (len(site.results()), archive.transfers) == (3, transfers)


def test_a_prior_that_cannot_be_read_is_left_out_with_a_warning(site):
    cut = write_study(site.inbox / "old", date="20230101")[0]
    cut.write_bytes(cut.read_bytes()[:-10])
    write_study(site.inbox / "new", number=2)
    with site.watching():
        assert site.wait() == {"old_2023-01-01": "failed", "new_2024-02-29": "done"}
    assert site.rows()["new_2024-02-29"]["warnings"].startswith(f"Its prior was left out. {cut} is cut off")


def test_a_late_series_is_run_only_if_the_routine_picks_it_and_only_new_results_are_sent(site, archive):
    write_study(site.inbox / "a")
    with site.watching("Archive"):
        site.wait()
        transfers = archive.transfers
        write_study(site.inbox / "a")  # the sender tries again
        write_study(site.inbox / "a", contrast="DWI", number=2)
        shutil.copytree(next(site.out.glob("*/*_dicom")), site.inbox / "forwarded")
        assert site.wait() == {"a_2024-02-29": "sent"}
        assert (site.results(), archive.transfers) == (["a_2024-02-29"], transfers)
        write_study(site.inbox / "a", contrast="FLAIR", number=3)
        assert site.wait() == {"a_2024-02-29": "sent"}
    assert labelled_scans(site.out / "a_2024-02-29-2") == ["1_T1", "3_FLAIR"]
    assert len(archive.series("SEG")) == 2
    references = {
        element.value
        for instance in archive.instances.values()
        for element in instance.iterall()
        if element.keyword == "ReferencedSOPInstanceUID" and not element.value.startswith(instance.StudyInstanceUID)
    }
    assert len(references) >= 2
    assert references <= archive.instances.keys()


def test_results_are_not_kept_or_sent_if_the_study_grew_while_it_ran(site, archive, monkeypatch):
    files = write_study(site.inbox / "a", slices=4)
    late = files[-1].rename(site.inbox / ".late")
    predict = SpotLabeller.predict

    def predict_as_a_slice_comes(*arguments):
        if late.exists():
            late.rename(files[-1])
        return predict(*arguments)

    monkeypatch.setattr(SpotLabeller, "predict", predict_as_a_slice_comes)
    with site.watching("Archive"):
        assert (site.wait(), site.results(), archive.transfers) == ({"a_2024-02-29": "arriving"}, [], 0)
        assert site.wait() == {"a_2024-02-29": "sent"}
    assert (site.results(), len(archive.series("SEG"))) == (["a_2024-02-29"], 1)


def test_an_archive_that_is_down_or_refuses_a_series_gets_the_rest_later(site, archive):
    archive.is_up = False
    write_study(site.inbox / "a")
    write_study(site.inbox / "b", "P2")
    with site.watching("Archive"):
        assert set(site.wait().values()) == {"not yet sent"}
        assert site.rows()["a_2024-02-29"]["reason"] == "It is down."
        archive.is_up = True
        archive.refused = "SEG"
        site.wait(1)
        assert archive.transfers == 0
        site.wait(600)
        assert set(site.wait(600).values()) == {"not yet sent"}
        assert len(archive.series("SR")) == 2
    archive.refused = ""
    shutil.rmtree(site.inbox / "a")
    with site.watching("Archive"):
        assert set(site.wait(0).values()) == {"sent"}
    assert (len(archive.series("SEG")), archive.transfers) == (2, len(archive.instances))


def test_a_kill_at_any_stage_loses_no_study_and_sends_no_result_under_two_uids(site, archive, tmp_path, monkeypatch):
    write_study(site.inbox / "a", slices=2)
    moments = []

    def keep_moment():
        """What a kill would leave at this moment: it lets no `finally` run."""
        copy = shutil.copytree(site.out, tmp_path / f"moment{len(moments)}")
        moments.append((copy, dict(archive.instances)))

    def then_keep_moment(move):
        def moved(source, target):
            move(source, target)
            is_within_a_result = ".partial" in str(os.path.dirname(target))  # noqa: PTH120
            if str(site.out) in str(target) and not is_within_a_result and not str(target).endswith(".csv"):
                keep_moment()

        return moved

    with monkeypatch.context() as patch, site.watching("Archive"):
        patch.setattr(os, "replace", then_keep_moment(os.replace))
        patch.setattr(os, "rename", then_keep_moment(os.rename))
        patch.setattr(archive, "after_each", keep_moment)
        site.wait()
    left_alone = archive.series()
    assert len(left_alone) >= 3
    assert len(moments) >= 15
    for site.out, archive.instances in moments:
        with site.watching("Archive"):
            assert site.wait() == {"a_2024-02-29": "sent"}
        assert (archive.series(), site.results()) == (left_alone, ["a_2024-02-29"])
        assert len(files_under(next(site.out.glob("a_*/*_dicom")))) == len(archive.instances)


def test_a_study_that_brings_the_watcher_down_goes_last_and_a_bug_stops_no_other(site, monkeypatch):
    write_study(site.inbox / "a", "P1", "20200101")
    write_study(site.inbox / "b", "P2")
    predict = SpotLabeller.predict
    fault = KeyboardInterrupt

    def predict_or_fail(labeller, case, control):
        if fault and case.patient.id == "P1":
            raise fault
        return predict(labeller, case, control)

    monkeypatch.setattr(SpotLabeller, "predict", predict_or_fail)
    for done in ([], ["b_2024-02-29"]):
        with pytest.raises(KeyboardInterrupt), site.watching():
            site.wait()
        assert site.results() == done
    fault = ZeroDivisionError
    with site.watching():
        site.wait()
    assert "hit a bug (ZeroDivisionError" in site.rows()["a_2020-01-01"]["reason"]
    fault = None
    for retry, status in ((False, "failed"), (True, "done")):
        with site.watching(retry=retry):
            assert site.wait()["a_2020-01-01"] == status


def test_a_folder_that_goes_away_is_told_once_and_a_study_that_does_is_listed(site, tmp_path):
    write_study(site.inbox / "a")
    write_study(site.inbox / "b", "P2")
    with site.watching():
        site.wait(1)
        site.inbox.rename(tmp_path / "away")
        site.wait()
        shutil.rmtree(tmp_path / "away" / "b")
        (tmp_path / "away").rename(site.inbox)
        assert site.wait() == {"a_2024-02-29": "done", "b_2024-02-29": "failed"}
    [note] = site.notes
    assert note.endswith("It is watched until it is back.")


def test_a_second_watcher_another_routine_and_a_newer_record_are_refused(site, archive, tmp_path, cli):
    write_study(site.inbox / "a")
    command = ["watch", site.inbox, "--no-report", "--once", "--wait", "0", "--routine"]
    with site.watching("Archive"):
        site.wait(0)
        assert "Another watcher is writing" in cli(*command, "spots", "-o", site.out)[2]
        assert "Another watcher is sending" in cli(*command, "spots", "-o", tmp_path / "2", "--send", "archive")[2]
    assert "results of watching with spots" in cli(*command, "maps", "-o", site.out)[2]
    assert "cannot go into" in cli(*command, "spots", "-o", site.inbox)[2]
    assert "the nodes are Archive" in cli(*command, "spots", "-o", site.out, "--send", "other")[2]
    assert "--wait cannot be nan" in cli(*command, "spots", "-o", site.out, "--wait", "nan")[2]
    [record] = site.out.glob(".watch/*.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 2}))
    assert "update mrigui" in cli(*command, "spots", "-o", site.out)[2]


def test_the_command_sends_to_a_real_archive_once_and_ends_with_its_failures(site, orthanc, cli):
    save_nodes([orthanc])
    write_study(site.inbox / "a", "WATCHED")
    write_study(site.inbox / "b", "P2", contrast="DWI")
    command = ["watch", site.inbox, "--routine", "spots", "-o", site.out, "--no-report", "--once", "--wait", "0"]
    status, output, errors = cli(*command, "--send", "Orthanc")
    assert status == 2
    assert "a_2024-02-29: sent" in output
    assert "error: b_2024-02-29: spots does not fit" in errors
    assert "Phantom" not in output + errors + "".join(path.read_text() for path in site.out.glob(".watch/*.json"))
    arrived = {series.uid: series.modality for series in series_on(orthanc, "WATCHED")}
    assert {"SEG", "SR"} <= set(arrived.values())
    assert "running" not in cli(*command, "--send", "Orthanc")[1]
    assert {series.uid for series in series_on(orthanc, "WATCHED")} == arrived.keys()
