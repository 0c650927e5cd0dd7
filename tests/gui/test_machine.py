from PySide6.QtGui import QGuiApplication

from mrigui.engine.hardware import apple_gpu, checkup
from mrigui.gui.shell.machine_window import MachineWindow
from mrigui.gui.widgets.workers import Worker


def test_about_this_machine_checks_the_devices_and_can_be_copied(window, user, monkeypatch):
    monkeypatch.setattr(checkup, "_SECONDS", 0)
    MachineWindow(window).close()  # while its check still runs
    about = MachineWindow(window)
    about.show()
    user.wait(lambda: not window.findChildren(Worker))
    user.click(about.copy_button)
    assert "Device cpu: CPU" in QGuiApplication.clipboard().text()


def test_a_worker_gives_the_apple_gpu_back_when_it_ends(window, user):
    turns = []
    for count in (1, 2):
        Worker(window, lambda *_: apple_gpu.take_turn(), turns.append, turns.append)
        user.wait(lambda count=count: len(turns) == count)
    assert turns == [True, True]
