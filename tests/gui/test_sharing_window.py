import shutil
import zipfile

from mrigui.clinic.archive.node_list import save_nodes
from mrigui.clinic.archive.sending import send_files
from mrigui.gui.clinic.sharing_window import SharingWindow
from mrigui.scans.opening import open_case
from tests.helpers import write_series


def test_the_open_case_is_copied_without_the_other_patient_of_its_zip(window, user, tmp_path):
    files = [*write_series(tmp_path, slices=3), *write_series(tmp_path, slices=3, number=2, PatientID="P2")]
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        for file in files:
            archive.write(file, file.name)
    user.drop(window, tmp_path / "both.zip")
    user.trigger(window, "Export a de-identified copy")
    dialog = window.findChild(SharingWindow)
    dialog.name.setText("S01")
    user.click(dialog.save_button)
    user.choose_file(window, tmp_path)
    assert dialog.outcome.toPlainText() == f"Saved 3 files in {tmp_path / 'S01'}"
    assert open_case(tmp_path / "S01").patient.id == "S01"


def test_a_study_from_the_archive_is_retrieved_again_and_without_a_node_the_reason_is_given(
    window, user, orthanc, tmp_path
):
    files = write_series(tmp_path / "in", slices=3, PatientID="SHARED")
    send_files(orthanc, files)
    user.drop(window, tmp_path / "in")
    shutil.rmtree(tmp_path / "in")  # as after a retrieval
    for nodes, outcome in (([], "1_T1_axial was left out, since its files are not"), ([orthanc], "Saved 3 files")):
        save_nodes(nodes)
        user.trigger(window, "Export a de-identified copy")
        [dialog] = [each for each in window.findChildren(SharingWindow) if each.isVisible()]
        user.click(dialog.save_button)
        user.choose_file(window, tmp_path)
        assert dialog.outcome.toPlainText().startswith(outcome)
        dialog.close()
