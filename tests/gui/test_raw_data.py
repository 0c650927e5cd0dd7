"""Raw data in the window: its panel, the question of its axes, simulations, and reading an episode."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from mrigui.engine.settings import as_text
from mrigui.gui.shell.simulation import SimulationDialog
from mrigui.gui.viewer.readout import readout
from mrigui.tasks import find_task
from mrigui.tasks.pixel_rl.settings import ACTIONS
from tests.helpers import save_nifti
from tests.kspace import TINY_AGENT, TINY_UNROLLED, head_slices, lines, save_fastmri, scanned

IMAGES = head_slices(3)
MASK = lines(IMAGES.shape[2])


def run(window, user, model):
    window.models.reload(model)
    user.click(window.models.run_button)
    user.wait(lambda: not window.models.worker)


def test_a_raw_slice_shows_one_view_beside_its_kspace_and_mask(window, user, tmp_path):
    user.drop(window, save_fastmri(tmp_path / "a.h5", scanned(IMAGES[:1], 4) * MASK))
    panel = window.panels.currentWidget()
    assert panel.summary.text().endswith(f"1 slice, 4 coils, {1 / MASK.mean():.1f}× undersampled")
    mask = panel.preview.pictures["Mask"].toImage()
    assert [mask.pixelColor(0, row).value() > 0 for row in range(mask.height())] == MASK[::-1].tolist()
    assert [name for name, view in window.viewer.views.items() if view.isVisible()] == ["axial"]
    assert [button.isVisible() for button in panel.simulate_buttons.values()] == [False]


def test_ambiguous_axes_are_asked_for_before_a_model_runs(window, user, tmp_path):
    np.save(tmp_path / "stack.npy", scanned(IMAGES)[:, 0] * MASK)
    user.drop(window, tmp_path / "stack.npy")
    window.models.reload("zero-filled")
    axes = window.panels.kspace.axes
    assert (axes.isVisible(), axes.currentIndex(), window.models.run_button.isEnabled()) == (True, -1, False)
    for _ in range(2):
        user.qtbot.keyClick(axes, Qt.Key.Key_Down)
        user.wait_for_workers(window)
    assert axes.currentText().startswith("3 slices")
    run(window, user, "zero-filled")
    assert window.scene.patient.selected.volume.shape == (*IMAGES.shape[1:], 3)


def test_a_scan_is_undersampled_marked_reconstructed_and_scored(window, user, tmp_path):
    user.drop(window, save_nifti(tmp_path / "head.nii", np.moveaxis(IMAGES, 0, 2)))
    user.trigger(window, "Undersample")
    dialog = window.findChild(SimulationDialog)
    dialog.form.editors["acceleration"].setText("0.5")
    user.click(dialog.start_button)
    assert dialog.messages.lines[0].startswith("Setting acceleration cannot be '0.5'")
    dialog.form.editors["acceleration"].setText("3")
    user.click(dialog.start_button)
    user.wait_for_workers(window)
    assert window.viewer.views["axial"].badge() == "SIMULATED"
    run(window, user, "reconstruct")
    patient, scores = window.scene.patient, window.panels.kspace.scores
    assert [item.volume.name for item in patient.drawn] == ["head 3x", "reconstruction"]
    assert [*patient.items.values()][-1].volume.name == "error"
    psnr = {item.text(0): float(item.text(1).split()[0]) for item in map(scores.topLevelItem, (0, 1))}
    assert psnr["reconstruct"] > psnr["zero-filling"] + 3


def test_an_episode_is_stepped_through_with_a_legend_and_the_filters_at_the_cursor(window, user, tmp_path):
    user.drop(window, save_fastmri(tmp_path / "a.h5", scanned(IMAGES[:1])[0] * MASK))
    run(window, user, "reconstruct-rl")
    panel = window.panels.steps
    user.select(window, "a · reconstruct-rl actions")
    patient = window.scene.patient
    assert [item.volume.name for item in patient.drawn] == ["a", "episode", "actions"]
    user.qtbot.keyClick(panel.step, Qt.Key.Key_Up)
    patient = window.scene.patient
    assert (panel.isVisible(), patient.display.frame, window.viewer.frames.value()) == (True, 1, 1)
    actions = patient.selected.volume.voxels
    legend = {item.text(0): item.text(1) for item in map(panel.legend.topLevelItem, range(12))}
    assert legend == {name: f"{(actions[..., 1] == value).mean():.1%}" for value, name in enumerate(ACTIONS)}
    named = " → ".join(ACTIONS[action] for action in actions[40, 30, 0])
    assert f"actions {named}" in readout(patient, patient.base.volume.to_world(np.array([40, 30, 0])))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    ("task", "tiny"), [("reconstruct", TINY_UNROLLED), ("pixel-rl", TINY_AGENT), ("diffusion", TINY_UNROLLED)]
)
def test_each_reconstruction_trains_from_the_training_window(window, user, heads, tmp_path, task, tiny, raw):
    for seed in range(2):
        save_fastmri(tmp_path / f"{seed}.h5", scanned(head_slices(2, 4.0, seed), 2))
    training = window.show_training()
    training.setup.tasks.setCurrentText(find_task(task).title)
    for name, value in (tiny | {"steps": 3, "validate_every": 3}).items():
        if name != "device":
            user.type(training.setup.form.editors[name], as_text(value))
    user.drop(training, tmp_path if raw else heads)
    user.click(training.start_button)
    user.wait(lambda: not training.worker)
    assert window.models.model.name == f"my-{task}"
    assert len(training.monitor.preview.pictures) == 4
