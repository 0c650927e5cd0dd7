"""Scrolling six linked viewports: the gap between frames, and the time that one frame takes.

xvfb-run -s "-screen 0 1920x1080x24" .venv/bin/python benchmarks/viewports.py [SLICES_PER_SECOND]

The window fills the screen. A frame counts once all six viewports have drawn the new slice.
"""

import itertools
import sys
import time
from dataclasses import replace

import numpy as np
import scipy
from common import DATA
from frames import after, gap_ms, repeat
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent

from mrigui.gui.app import MainWindow, create_application
from mrigui.gui.viewer.slice_view import SliceView
from mrigui.scans.case import Case
from mrigui.scans.opening import open_scans
from mrigui.workspace.reading import hanging, priors
from mrigui.workspace.scans import patients_of

HERTZ = int(sys.argv[1]) if len(sys.argv) > 1 else 60
SECONDS = 10
VIEWPORTS = 6
PAINTED = set()
"""The places of the viewports that have been drawn since the last turn of the wheel."""
_draw = SliceView.drawForeground


def glioma_with_contours(workspace):
    """Four contrasts at 1 mm, and copies of two of them, each under the tumour's contours."""
    [case] = open_scans([DATA / "tumour" / "BraTS2021_00000"]).cases
    copies = [replace(volume, name=f"{volume.name} again") for volume in case.volumes[-2:]]
    workspace.open(patients_of([Case(case.name, (*case.volumes, *copies))]))
    patient = workspace.patient
    [labels] = [scan for scan in patient.scans if scan.is_labels]
    images = [scan for scan in patient.scans if not scan.is_labels]
    hanging.hang_items(workspace, patient.id, images)
    workspace.set_visible([labels.id], True)
    workspace.set_look(labels, replace(patient.look_of(labels), outlined=True))


def scans_beside_priors(workspace, side=320):
    """Three series of 3 mm slices above their priors, which are tilted by 8 degrees and so are resliced."""
    [case] = open_scans([DATA / "followup" / "sub-01" / "ses-2"]).cases
    [flair] = case.volumes
    factor = side / flair.shape[0]
    voxels = scipy.ndimage.zoom(flair.voxels.astype(np.int16), (factor, factor, 1), order=1)
    affine = flair.affine @ np.diag([1 / factor, 1 / factor, 1, 1])
    volumes = [
        replace(flair, voxels=voxels.copy(order="F"), affine=affine, name=f"{contrast} {session}", session=session)
        for session in ("ses-1", "ses-2")
        for contrast in ("FLAIR", "T1", "T2")
    ]
    workspace.open(patients_of([Case("visits", tuple(volumes))]))
    patient = workspace.patient
    tilt = np.eye(4)
    tilt[:3, :3] = scipy.spatial.transform.Rotation.from_euler("xz", (8, 3), degrees=True).as_matrix()
    priors.align(workspace, patient.id, patient.scans[0], patient.scans[3], tilt)
    hanging.hang_study(workspace, patient.id)


def scroll(application, window):
    """Turn the wheel over the first viewport. Returns when each frame was whole, and the processor time it took."""
    first = window.viewer.viewports[0]
    reach = first.cut.count[2] // 3
    notches = itertools.cycle([120] * reach + [-120] * 2 * reach + [120] * reach)
    at = QPointF(150, 150)
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    ends = []
    costs = []

    def turn():
        started = time.thread_time()
        PAINTED.clear()
        application.sendEvent(first.viewport(), QWheelEvent(at, at, QPoint(), QPoint(0, next(notches)), *plain))
        application.sendPostedEvents()
        assert len(PAINTED) == VIEWPORTS, "a viewport did not follow"
        ends.append(time.perf_counter())
        costs.append(time.thread_time() - started)

    repeat(lambda: None, 20, after(1))
    repeat(turn, HERTZ, after(SECONDS))
    return ends, 1000 * np.array(costs)


def _draw_and_note(view, *arguments):
    _draw(view, *arguments)
    PAINTED.add(view.place)


def main():
    """Scroll each study, and print its times."""
    SliceView.drawForeground = _draw_and_note
    application = create_application()
    window = MainWindow()
    window.setGeometry(window.screen().geometry())
    window.show()
    studies = {
        "a glioma with contours, 240 x 240": glioma_with_contours,
        "three series and their priors, 320 x 320": scans_beside_priors,
        "three series and their priors, 512 x 512": lambda workspace: scans_beside_priors(workspace, 512),
    }
    print(f"a window of {window.width()} x {window.height()}, at {HERTZ} slices a second")
    for name, open_study in studies.items():
        open_study(window.workspace)
        ends, costs = scroll(application, window)
        median, worst = np.percentile(costs, (50, 99))
        print(f"{name}: frame gap {gap_ms(ends):.0f} ms at the 99th percentile, of {len(ends)} frames")
        print(f"  processor time for a frame: {median:.1f} ms median, {worst:.1f} ms 99th percentile")
        window.workspace.close(window.workspace.patients)


if __name__ == "__main__":
    main()
