"""The PACS windows, against Orthanc."""

import threading

import numpy as np
import pydicom
from PySide6.QtCore import QDate, QEvent, QObject, Qt
from PySide6.QtWidgets import QApplication

from mrigui.clinic.archive.node_list import load_nodes, save_nodes
from mrigui.clinic.archive.searching import search, series_of
from mrigui.clinic.archive.secrets import Secret
from mrigui.clinic.archive.sending import send
from mrigui.clinic.archive.studies import Query
from mrigui.gui.archive.query_form import QueryForm
from mrigui.gui.archive.study_table import OPEN_COLUMN
from mrigui.tasks import TASKS
from tests.archives import beside, instances, large, through_relay
from tests.brains import Blocks
from tests.helpers import write_series
from tests.orthanc import TOKEN, changed, series_on

ROUTINE = """
format_version = 1
title = "Blocks"
[[step]]
model = "blocks"
visits = 2
"""


class Presses(QObject):
    """Counts the mouse's clicks and the keys that are pressed, in every window."""

    def __init__(self):
        super().__init__()
        self.count = 0

    def eventFilter(self, target, event):
        self.count += event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.KeyPress) and event.spontaneous()
        return False


def search_for(window, user, patient):
    user.trigger(window, "PACS")
    dialog = window.side_windows.pacs
    user.type(dialog.form.patient, patient)
    user.wait_for_workers(window)
    return dialog


def click_open(user, table, row):
    place = table.visualRect(table.indexFromItem(row, OPEN_COLUMN)).center()
    user.qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=place)


def open_latest(window, user, patient):
    table = search_for(window, user, patient).results
    click_open(user, table, table.topLevelItem(0))
    user.wait_for_workers(window)


def hippocampi(header, index):
    """Values that the stand-in for a model takes for FreeSurfer's numbers."""
    pixels = np.full((12, 10), 2, np.uint16)
    pixels[2:5, 1:4] = 53
    pixels[2:5, 6:9] = 17
    header.set_pixel_data(pixels, "MONOCHROME2", 16)


def test_a_study_and_its_prior_go_through_a_routine_and_back_in_five_clicks(new_window, user, orthanc, home):
    TASKS["blocks"] = Blocks()
    (home / "routines").mkdir()
    (home / "routines/blocks.toml").write_text(ROUTINE)
    for date in ("20241120", "20260302"):
        send(orthanc, instances(4, PatientID="FIVE", StudyDate=date, edit=hippocampi))
    send(orthanc, instances(1, PatientID="FIVE", StudyDate="20250101", StudyDescription="Knee"))
    save_nodes([changed(orthanc, name="Other", port=1), changed(orthanc, protocol="c-move")])
    window = new_window(on_models=False)
    dialog = window.side_windows.pacs
    dialog.show_search()
    user.qtbot.keyClick(dialog.nodes, Qt.Key.Key_Down)
    search_for(window, user, "FIVE")

    presses = Presses()
    QApplication.instance().installEventFilter(presses)
    click_open(user, dialog.results, dialog.results.topLevelItem(0))
    user.wait_for_workers(window)
    assert window.archive_bar.prior_button.text() == "2024-11-20"
    assert [action.text() for action in window.archive_bar.others.actions()] == ["2025-01-01 Knee"]
    user.click(window.archive_bar.prior_button)
    user.wait_for_workers(window)
    user.click(window.side.questions.buttons["blocks"])
    user.wait(window.archive_bar.send_button.isEnabled)
    user.click(window.archive_bar.send_button)
    user.click(window.send_window.send_button)
    user.wait_for_workers(window)
    QApplication.instance().removeEventFilter(presses)

    assert presses.count == 5
    assert not window.send_window.isVisible()
    window.resize(1000, 720)
    user.wait(lambda: window.banner.isVisible() and window.banner.width() < window.banner.sizeHint().width())
    assert [study.visit.date for study in window.scene.patient.studies] == ["2026-03-02", "2024-11-20"]
    later, _, earlier = (series_of(orthanc, study) for study in search(orthanc, Query("FIVE")).studies)
    assert {series.modality for series in later} >= {"MR", "SEG", "SR", "DOC"}
    assert "SEG" in {series.modality for series in earlier}
    assert window.statusBar().currentMessage().startswith(f"Sent {len(later) + len(earlier) - 2} series to Orthanc")


def test_a_node_is_set_up_and_a_series_is_opened_denoised_and_sent_back(window, user, orthanc, home):
    first = instances(PatientID="W1", PatientName="Window^Test")
    send(orthanc, first + beside(first))
    user.trigger(window, "PACS")
    setup = window.side_windows.pacs.nodes_window
    user.click(setup.save_button)
    assert setup.messages.lines == ["PACS: The settings do not fit together: the node needs a host."]
    setup.form.protocol.setCurrentText("DICOMweb")
    user.type(setup.form.lines["url"], orthanc.url)
    user.type(setup.form.lines[Secret.TOKEN], TOKEN)
    assert not setup.form.lines["host"].isVisible()
    user.click(setup.test_button)
    user.wait(lambda: setup.activity.status.text().endswith("answers."))
    assert "kept only until mrigui closes" in setup.messages.lines[0]
    user.click(setup.save_button)
    user.wait_for_workers(window)

    table = search_for(window, user, "Window").results
    study = table.topLevelItem(0)
    study.setExpanded(True)
    user.wait_for_workers(window)
    click_open(user, table, study.child(0))
    user.wait_for_workers(window)
    assert window.banner.text().startswith("Window, Test")
    assert [scan.name for scan in window.scene.patient.scans] == ["1_T1_axial"]
    user.run(window, "denoise")
    window.results.send_action.trigger()
    user.click(window.send_window.send_button)
    user.wait_for_workers(window)
    assert sorted(each.description for each in series_on(orthanc, "W1")) == [
        "T1 axial",
        "T2 axial",
        "denoised by denoise - research use only",
    ]
    assert not window.workspace.unsaved_work()
    assert not any(TOKEN.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())

    open_latest(window, user, "W1")
    assert (len(window.workspace.patients), len(window.scene.patient.scans)) == (1, 3)


def test_a_send_that_broke_off_is_completed_and_makes_no_second_series(window, user, orthanc, tmp_path):
    write_series(tmp_path, PatientID="W2", edit=large)
    user.drop(window, tmp_path)
    window.editing.new_labels()
    window.scene.patient.selected.volume.voxels[10:20, 10:20] = 1
    with through_relay(changed(orthanc, name="Broken"), 500_000) as broken:
        save_nodes([broken, orthanc])
        window.results.send_action.trigger()
        user.click(window.send_window.send_button)
        user.wait_for_workers(window)
    assert "of 10 images arrived, and it did not confirm" in window.send_window.messages.lines[0]
    window.send_window.nodes.setCurrentText("Orthanc")
    user.click(window.send_window.send_button)
    user.wait_for_workers(window)
    assert sorted(series.images for series in series_on(orthanc, "W2")) == [1, 1, 8]


def test_a_search_and_a_retrieval_that_hang_are_cancelled(window, user, orthanc):
    send(orthanc, instances(PatientID="W3", edit=large))
    stalled = threading.Event()
    dialog = window.side_windows.pacs
    with through_relay(changed(orthanc, timeout=600), 100, stalled) as silent:
        save_nodes([silent])
        dialog.show_search()
        user.type(dialog.form.patient, "W3")
        user.wait(stalled.is_set)
        user.click(dialog.activity.cancel_button)
        user.wait_for_workers(window)
    stalled.clear()
    with through_relay(changed(orthanc, timeout=600), 600_000, stalled) as silent:
        save_nodes([silent])
        search_for(window, user, "W3")
        click_open(user, dialog.results, dialog.results.topLevelItem(0))
        user.wait(lambda: window.activity.text() == "Retrieving series 1 of 1: image 4 of 8…")
        window.loader.cancel()
        user.wait_for_workers(window)
    assert (window.scene.patient, window.messages.lines, dialog.messages.lines) == (None, [], [])


def test_a_series_that_is_missing_stays_in_view_above_the_study(window, user, orthanc):
    first = instances(PatientID="W4")
    unreadable = beside(first, SOPClassUID=pydicom.uid.UltrasoundImageStorage)
    send(orthanc, first + unreadable)
    save_nodes([orthanc])
    open_latest(window, user, "W4")
    user.run(window, "denoise")
    assert window.archive_bar.caution.text() == "Not all of 2024-02-29 could be opened."
    assert "series 2 T2 axial, 0 of 3 images" in window.archive_bar.caution.toolTip()


def test_a_search_by_date_covers_the_days_that_are_chosen(qtbot):
    form = QueryForm()
    qtbot.addWidget(form)
    assert form.query().since is None
    form.period.setCurrentText("Since yesterday")
    assert (form.query().until - form.query().since).days == 1
    form.period.setCurrentText("Between")
    form.since.setDate(QDate(2024, 2, 1))
    form.until.setDate(QDate(2024, 3, 2))
    assert (str(form.query().since), str(form.query().until)) == ("2024-02-01", "2024-03-02")


def test_removing_a_node_forgets_its_token_and_closing_the_window_changes_nothing(window, user, orthanc):
    web = changed(orthanc, name="Web", protocol="dicomweb")
    save_nodes([orthanc, web])
    Secret.TOKEN.keep(web, TOKEN)
    setup = window.side_windows.pacs.nodes_window
    for end, names, token in ((setup.reject, ["Orthanc", "Web"], TOKEN), (setup.save_button.click, ["Orthanc"], "")):
        setup.show_nodes("Web")
        user.click(setup.remove_button)
        end()
        user.wait_for_workers(window)
        assert ([node.name for node in load_nodes()], Secret.TOKEN.of(web)) == (names, token)


def test_nothing_is_sent_before_a_node_is_set_up(window, user, tmp_path):
    write_series(tmp_path / "study")
    user.drop(window, tmp_path / "study")
    user.run(window, "denoise")
    window.results.send_action.trigger()
    assert window.messages.lines[0].startswith("No PACS is set up")
