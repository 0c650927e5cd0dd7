import csv

import pytest

from mrigui.errors import UserError
from mrigui.files import file_safe, unused, write_bytes, write_csv, writing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fill_the_disk():
        with writing(tmp_path / "a") as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    write_bytes(tmp_path / "a", b"old")
    with pytest.raises(UserError, match="a could not be written: No space left"):
        fill_the_disk()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"old")]


def test_text_is_never_a_formula_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "a.csv", [["=1+1", " @x", "-y", "é, plain", -1.5]])
    [row] = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert row == ["'=1+1", "' @x", "'-y", "é, plain", "-1.5"]


def test_header_text_cannot_leave_its_folder():
    assert file_safe("../../T1 <b>é") == "T1_b_é"
    assert file_safe("..") == "scan"


def test_names_that_differ_in_case_alone_count_as_taken():
    assert unused("Scan", ["scan", "SCAN-2"]) == "Scan-3"
