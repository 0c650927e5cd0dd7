"""Parameter maps in the window."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from PySide6.QtCore import Qt, QTimer

from mrigui.gui.viewer.readout import readout
from tests.relaxometry import LABELS, PD, T1, T2, save_case, spin_echoes

WHITE = np.argwhere(LABELS == 5)[600]


@pytest.fixture
def mapped(window, user, tmp_path):
    """The T1-weighted scan has no TE until it is typed in."""
    t1w, *others = spin_echoes()
    user.drop(window, save_case(tmp_path / "sub-01", [replace(t1w, acquisition={"RepetitionTime": 0.5}), *others]))
    models = window.models
    models.reload("relaxometry-fit")
    user.click(models.parameters_button)
    assert not models.run_button.isEnabled()
    assert "sub-01_T1w has no echo time" in models.parameters.verdict.text()
    assert [models.parameters.table.item(1, place).text() for place in range(3)] == ["sub-01_T1w", "500", ""]
    models.parameters.table.item(1, 2).setText("10")
    models.parameters.accept()
    user.click(models.run_button)
    user.wait(lambda: not models.worker)
    window.workspace.move_to(window.scene.patient.base.volume.to_world(WHITE))
    return window.panels.currentWidget()


def test_a_map_shows_in_milliseconds_with_the_voxels_points_on_its_curves(window, mapped):
    patient = window.scene.patient
    assert "T1map 800 ms" in readout(patient, patient.display.position)
    assert window.viewer.current.annotations.colour_bar.high.endswith(" ms")
    assert mapped.voxel.values.text() == "T1 800 ms    T2 70 ms    PD 720"
    assert sorted(mapped.voxel.points.xData) == pytest.approx([10, 12, 100])
    curve = np.column_stack(mapped.voxel.fitted.getData())
    for point in zip(*mapped.voxel.points.getData(), strict=True):
        assert np.nanmin(np.abs(curve - point).max(axis=1)) < 4


def test_a_drawn_region_gets_its_means_and_deviations(window, user, mapped, tmp_path):
    mapped.setCurrentWidget(mapped.region)
    user.click(mapped.region.draw_button)
    view, patient = window.viewer.current, window.scene.patient
    window.panels.labels.brush.setValue(24)
    user.qtbot.mouseClick(
        view.viewport(), Qt.MouseButton.LeftButton, pos=view.to_pixel(patient.display.position).toPoint()
    )
    drawn = 1000 * T1[(patient.editable.volume.voxels == 1) & (patient.selected.volume.voxels > 0)]
    assert mapped.region.table.topLevelItem(0).text(1).startswith(f"{drawn.mean():.4g} ± ")
    user.click(mapped.region.csv_button)
    user.choose_file(window, tmp_path / "regions")
    cells = (tmp_path / "regions.csv").read_text().splitlines()[1].split(",")
    assert [float(cell) for cell in cells[1:4]] == pytest.approx([len(drawn), drawn.mean(), drawn.std()], rel=5e-3)


def test_a_contrast_follows_its_sliders_at_once_and_exports_whole(window, user, mapped, tmp_path):
    mapped.setCurrentWidget(page := mapped.contrast)
    user.click(page.presets["FLAIR"])
    page.sliders["TE"].setValue(80)
    expected = PD * np.abs(1 - 2 * np.exp(-2.13 / T1) + np.exp(-9 / T1)) * np.exp(-0.08 / T2)
    assert window.scene.patient.selected.volume.voxels[tuple(WHITE)] == pytest.approx(expected[tuple(WHITE)], rel=0.01)
    user.wait(page.export_button.isEnabled)
    user.click(page.export_button)
    user.choose_file(window, tmp_path / "flair")
    saved = nib.load(tmp_path / "flair.nii.gz").get_fdata()
    np.testing.assert_allclose(saved[LABELS > 2], expected[LABELS > 2], atol=1)
    assert saved[LABELS == 3].mean() < saved[LABELS == 5].mean() / 10
    assert json.loads((tmp_path / "flair.json").read_text())["EchoTime"] == 0.08


def test_a_preview_that_redo_brings_back_is_finished(window, user, mapped):
    mapped.setCurrentWidget(page := mapped.contrast)
    user.click(page.presets["T2w"])
    user.trigger(window, "Undo")
    user.wait(lambda: not any(timer.isActive() for timer in page.findChildren(QTimer)))
    user.trigger(window, "Redo")
    user.wait(page.export_button.isEnabled)
    assert page.sliders["TE"].value() == 100


def test_a_scanners_own_map_starts_unticked(window, user, tmp_path):
    t1w, *others = spin_echoes()
    user.drop(window, save_case(tmp_path / "sub-01", [t1w, *others, replace(t1w, name="T2map")]))
    window.models.reload("relaxometry-fit")
    user.click(window.models.parameters_button)
    table = window.models.parameters.table
    names = [table.item(line, 0) for line in range(table.rowCount())]
    assert [name.text() for name in names if name.checkState() == Qt.CheckState.Unchecked] == ["sub-01_T2map"]
    window.models.parameters.accept()
