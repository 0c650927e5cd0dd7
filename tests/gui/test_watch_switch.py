from PySide6.QtCore import QPoint, Qt

from mrigui.clinic.archive.node_list import save_nodes
from mrigui.tasks import TASKS
from tests.orthanc import series_on
from tests.watching import Spots, write_routine, write_study


def statuses(queue):
    table = queue.watch.table
    return {line.text(0): line.text(1) for line in map(table.topLevelItem, range(table.topLevelItemCount()))}


def flip(qtbot, switch):
    qtbot.mouseClick(switch, Qt.MouseButton.LeftButton, pos=QPoint(8, switch.height() // 2))


def test_the_switch_runs_and_sends_what_arrives_and_is_still_on_at_the_next_start(
    new_window, user, qtbot, orthanc, home, tmp_path, monkeypatch
):
    monkeypatch.setitem(TASKS, "spots", Spots())
    write_routine(home)
    save_nodes([orthanc])
    window = new_window()
    queue = window.side_windows.queue
    queue.show()
    flip(qtbot, queue.watch.switch)
    assert queue.messages.lines == ["Choose the folder to watch first."]
    assert not queue.watch.switch.isChecked()

    write_study(tmp_path / "in" / "knee", "P2", contrast="DWI")
    queue.watch.use_folder(tmp_path / "in")
    queue.use_folder(tmp_path / "out")
    qtbot.keyClicks(queue.what, "Spots")
    qtbot.keyClicks(queue.watch.node, "Send to O")
    queue.watch.wait.setValue(0)
    flip(qtbot, queue.watch.switch)
    user.wait(lambda: statuses(queue).get("knee_2024-02-29", "").startswith("failed: spots does not fit"))
    assert (queue.watch.table.isVisible(), queue.table.isVisible(), queue.what.isEnabled()) == (True, False, False)
    queue.watch.table.setCurrentItem(queue.watch.table.topLevelItem(0))
    assert queue.watch.details.toPlainText().endswith("There is no T1 or FLAIR scan.")
    window.quit_now()

    write_study(tmp_path / "in" / "head", "SWITCHED")
    queue = new_window().side_windows.queue
    user.wait(lambda: statuses(queue).get("head_2024-02-29", "").startswith("sent"))
    assert queue.isVisible()
    assert statuses(queue)["knee_2024-02-29"].startswith("failed")
    assert (tmp_path / "out/head_2024-02-29/head_2024-02-29_report.pdf").exists()
    assert {"SEG", "SR", "DOC"} <= {series.modality for series in series_on(orthanc, "SWITCHED")}
    flip(qtbot, queue.watch.switch)
    user.wait(queue.table.isVisible)
    assert not queue.watch.was_on
