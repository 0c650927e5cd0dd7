"""The form that is made from a settings model."""

from mrigui.engine.setting_types import Device, Meaning, ModelName
from mrigui.engine.settings import Settings, TrainingSettings, setting
from mrigui.gui.widgets.forms import SettingsForm


class Unusual(Settings):
    card: Device = setting("auto", "Where to compute.")
    teacher: ModelName = setting(None, "Another model.", unset="no teacher")
    device: str = setting("Prisma", "The scanner.")
    level: float | None = setting(None, "A level.", unset="estimated from the scan")
    limit: float | None = setting(None, "A limit.", unset="worked out in a way that takes long to say")


def test_values_come_back_as_typed_over_the_defaults_and_without_a_signal(qtbot):
    form, signals = SettingsForm(TrainingSettings), []
    qtbot.addWidget(form)
    defaults = form.values()
    form.edited.connect(lambda: signals.append("edited"))
    form.typing.connect(lambda: signals.append("typing"))
    typed = {"steps": "many", "compile": True, "optimiser": "sgd", "device": "cuda:7", "start_from": "mine"}
    form.show_values(typed)
    assert form.values() == defaults | typed
    form.show_values({"seed": "3"})
    assert form.values() == defaults | {"seed": "3"}
    assert signals == []


def test_a_setting_is_known_by_its_meaning_and_says_what_unset_means(qtbot):
    form = SettingsForm(Unusual)
    qtbot.addWidget(form)
    editors = form.editors
    assert editors["card"].findText("cuda") > 0
    assert editors["device"].text() == "Prisma"
    form.show_values({"teacher": "typed"})
    form.suggest(Meaning.MODEL, ["", "mine"])
    assert (editors["teacher"].itemText(1), editors["teacher"].currentText()) == ("mine", "typed")
    assert editors["teacher"].lineEdit().placeholderText() == "no teacher"
    assert editors["level"].placeholderText() == "estimated from the scan"
    assert editors["limit"].placeholderText() == "automatic"


def test_a_list_that_is_typed_in_reports_its_edit_when_it_is_left(qtbot, user):
    form = SettingsForm(Unusual)
    qtbot.addWidget(form)
    form.show()
    user.type_without_enter(form.editors["teacher"], "mine")
    with qtbot.waitSignal(form.edited):
        form.editors["level"].setFocus()
