"""The PACS windows."""

import pydicom

from mrigui.clinic.archive import pacs
from mrigui.clinic.archive.sending import send
from tests.helpers import write_series


def test_a_series_is_searched_for_opened_denoised_and_sent_back(window, user, orthanc, tmp_path):
    send(orthanc, [pydicom.dcmread(path) for path in write_series(tmp_path, PatientID="W1", PatientName="Window^Test")])
    (dialog := window.side_windows.pacs).show()
    for name in ("host", "port", "title"):
        user.type(dialog.form.editors[name], str(getattr(orthanc, name)))
    user.click(dialog.test_button)
    user.wait(lambda: dialog.status.text().endswith("answers."))
    user.wait_for_workers(window)
    user.type(dialog.patient, "Window")
    user.wait_for_workers(window)
    dialog.results.setCurrentItem(dialog.results.topLevelItem(0))
    user.click(dialog.open_button)
    user.wait_for_workers(window)
    assert window.banner.text().startswith("Window, Test")
    user.run(window, "denoise")
    user.will_answer("Send")
    window.results.send_action.trigger()
    user.wait_for_workers(window)
    assert sorted(each.description for each in pacs.search(orthanc, "W1")) == [
        "T1 axial",
        "denoised by denoise - research use only",
    ]


def test_nothing_is_sent_before_a_node_is_set_up(window, user, tmp_path):
    write_series(tmp_path / "study")
    user.drop(window, tmp_path / "study")
    user.run(window, "denoise")
    window.results.send_action.trigger()
    assert window.messages.lines[0].startswith("No PACS is set up")
