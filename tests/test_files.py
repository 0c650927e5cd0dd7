import csv
import os
import stat

import pytest

from mrigui.errors import UserError
from mrigui.files import file_safe, unused, write_bytes, write_csv, write_json, writing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fill_the_disk():
        with writing(tmp_path / "a") as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    write_bytes(tmp_path / "a", b"old")
    with pytest.raises(UserError, match="a could not be written: No space left"):
        fill_the_disk()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"old")]


def test_what_a_killed_write_left_is_removed_once_it_is_old_and_nothing_else_is(tmp_path):
    abandoned = tmp_path / f".{'a1' * 16}.partial"
    being_written = tmp_path / f".{'b2' * 16}.partial"
    of_another_program = tmp_path / ".download.partial"
    for path in (abandoned, being_written, of_another_program):
        path.write_bytes(b"half")
    for path in (abandoned, of_another_program):
        os.utime(path, (0, 0))
    write_bytes(tmp_path / "a", b"whole")
    assert set(tmp_path.iterdir()) == {being_written, of_another_program, tmp_path / "a"}


def test_text_is_never_a_formula_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "a.csv", [["=1+1", " @x", "-y", "é, plain", -1.5]])
    [row] = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert row == ["'=1+1", "' @x", "'-y", "é, plain", "-1.5"]


def test_header_text_cannot_leave_its_folder():
    assert file_safe("../../T1 <b>é") == "T1_b_é"
    assert file_safe("..") == "scan"


def test_names_that_differ_in_case_alone_count_as_taken():
    assert unused("Scan", ["scan", "SCAN-2"]) == "Scan-3"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permission bits")
def test_a_private_file_is_its_owners_alone_from_the_first_moment(tmp_path):
    def modes():
        return {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}

    umask = os.umask(0o022)
    try:
        with writing(tmp_path / "a", private=True):
            assert modes() == {0o600}
        write_json(tmp_path / "b", {})
        assert modes() == {0o600, 0o644}
        write_json(tmp_path / "b", {}, private=True)
        write_bytes(tmp_path / "c", b"\n", private=True)
    finally:
        os.umask(umask)
    assert modes() == {0o600}
    assert (tmp_path / "c").read_bytes() == b"\n"
