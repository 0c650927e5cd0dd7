"""All of a patient's results at once: the SEG, its overlay, the structured report and the PDF."""

import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from highdicom import sr
from pydicom.sr.codedict import codes

import mrigui
from mrigui.clinic.objects.derived import Making
from mrigui.clinic.objects.measurement_groups import DrawnFigure
from mrigui.clinic.outgoing import Delivery, Outgoing
from mrigui.scans.geometry.sections import Plane
from mrigui.scans.measures.figures import Figure, Shape
from mrigui.scans.measures.findings import findings_of
from mrigui.scans.volume import Kind
from mrigui.tasks import TASKS
from mrigui.workflow.case_input import records_of
from mrigui.workflow.queue import Format
from mrigui.workflow.routines.library import find_question
from mrigui.workflow.routines.planning import plan_routine
from mrigui.workflow.routines.queue import RoutineQueue
from tests.brains import Blocks, block_brain
from tests.dicom import errors_in, write_volume
from tests.helpers import ramp, save_nifti

PDF = b"%PDF-1.4 of odd length."
ROUTINE = 'format_version = 1\ntitle = "Mine"\n[[step]]\nmodel = "blocks"\nvisits = 2\n'
PRIOR = {"StudyInstanceUID": "2.25.9", "StudyDate": "20200101", "FrameOfReferenceUID": "2.25.8"}


@pytest.fixture(autouse=True)
def blocks(monkeypatch):
    monkeypatch.setitem(TASKS, "blocks", Blocks())


@pytest.fixture
def scan(tmp_path):
    write_volume(tmp_path / "study", ramp((30, 20, 12)) % 1000, PixelSpacing=[2, 1])
    return mrigui.open_case(tmp_path / "study").volumes[0]


def series_in(files):
    """The first file of each series, all of which must be free of errors."""
    firsts = [path for path in files if path.name == "mrigui00001.dcm"]
    if shutil.which("dciodvfy"):
        assert [errors_in(path) for path in firsts] == [set()] * len(firsts)
    return [pydicom.dcmread(path) for path in firsts]


def groups_in(report):
    content = sr.srread(report.filename).content
    groups = [
        *content.get_volumetric_roi_measurement_groups(),
        *content.get_planar_roi_measurement_groups(),
        *content.get_image_measurement_groups(),
    ]
    return {group.tracking_identifier: group for group in groups}


def numbers_of(group):
    return [
        (each.name.meaning, pytest.approx(each.value, rel=1e-5), each.unit.value) for each in group.get_measurements()
    ]


def comments_in(dataset):
    return [item.TextValue for item in sr.utils.find_content_items(dataset, name=codes.DCM.Comment, recursive=True)]


def test_a_routine_puts_everything_into_its_own_study_and_the_same_files_are_found_again(tmp_path):
    brain = block_brain().voxels
    write_volume(tmp_path / "case/now", brain)
    write_volume(tmp_path / "case/then", brain[:, :, 28:31], 2, **PRIOR)
    (tmp_path / "mine.toml").write_text(ROUTINE + 'settings = { cut_off = "Brain-Stem" }\n')
    question = find_question(str(tmp_path / "mine.toml"))

    def run():
        queue = RoutineQueue(question, [tmp_path / "case"], tmp_path / "out", lambda _: {"report.pdf": PDF})
        [outcome] = replace(queue, format=Format.DICOM).run()
        assert not outcome.problems
        return outcome

    first = run()
    series = series_in(first.dicom_files)
    now, then = ([each for each in series if each.StudyInstanceUID == study] for study in ("2.25.1", "2.25.9"))
    assert [each.Modality for each in now] == ["SEG", "MR", "SR", "DOC"]
    assert [each.Modality for each in then] == ["SEG", "MR", "SR"]
    assert len({each.SeriesNumber for each in now}) == 4
    assert {str(each.PatientName) for each in series} == {"Müller^Zoë"}
    segmentation, _, report, document = now
    assert document.EncapsulatedDocument[: document.EncapsulatedDocumentLength] == PDF

    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    groups = groups_in(report)
    assert numbers_of(groups["Left-Hippocampus"]) == [("Volume", 1.0, "mL")]
    assert numbers_of(groups["Right-Hippocampus"]) == [("Volume", 0.6, "mL")]
    assert numbers_of(groups["Lesion 1"]) == [("Volume", 0.14, "mL")]
    assert numbers_of(groups["Intracranial"]) == [("Volume", 200, "mL")]
    assert [number for _, number, _ in numbers_of(groups["Lesions"])] == [0.315, 4]
    [site] = groups["Right-Hippocampus"].finding_sites
    assert (site.value, site.laterality) == (codes.SCT.Hippocampus, codes.SCT.Right)
    for segment in segmentation.SegmentSequence:
        reference = groups[segment.SegmentLabel].referenced_segment
        assert reference.referenced_sop_instance_uid == segmentation.SOPInstanceUID
        assert reference.referenced_segment_numbers == [segment.SegmentNumber]
    assert numbers_of(groups["Brain-Stem"]) == numbers_of(groups["Brain"]) == [], "a part is never given as the whole"
    assert "No volume: cut off. The part that was scanned has 7.57 mL." in comments_in(groups["Brain-Stem"][0])
    assert "WARNING: =There is no ventricle." in comments_in(then[2])
    assert [each.SeriesDescription.startswith("WARNING") for each in (report, then[2], document)] == [False, True, True]

    again = run()
    assert (again.done_before, again.dicom_files) == (True, first.dicom_files)
    assert pydicom.dcmread(segmentation.filename).SOPInstanceUID == segmentation.SOPInstanceUID

    # The study comes back from the archive with its results, under other file names.
    for number, path in enumerate(path for path in first.dicom_files if "20240229" in path.parent.name):
        shutil.copy(path, tmp_path / f"case/now/returned{number}")
    case = mrigui.open_case(tmp_path / "case")
    assert [job.scans.volumes[0].name for job in plan_routine(question, case).jobs] == ["1_T1", "2_T1"]
    [(labels, record)] = records_of(case.volumes).items()
    assert [each.name for each in findings_of(labels, record.found).structures if each.cut_off] == ["Brain-Stem"]


def test_a_routines_series_are_written_anew_if_one_is_lost_and_need_a_study(tmp_path, cli, scan):
    (tmp_path / "mine.toml").write_text(ROUTINE.replace("blocks", "denoise"))
    options = ("-o", tmp_path / "out", "--format", "dicom", "--no-report")
    assert cli("run", tmp_path / "mine.toml", tmp_path / "study", *options)[0] == 0
    next(tmp_path.glob("out/study_dicom/*/*.dcm")).unlink()
    assert cli("run", tmp_path / "mine.toml", tmp_path / "study", *options)[0] == 0
    assert [len(list(folder.rglob("*.dcm"))) for folder in sorted(tmp_path.glob("out/*dicom*"))] == [12, 11]
    status, _, errors = cli("run", tmp_path / "mine.toml", save_nifti(tmp_path / "a.nii", ramp()), *options)
    assert (status, "a does not come from DICOM" in errors) == (2, True)


def test_results_that_cannot_become_dicom_are_still_saved(tmp_path, cli):
    write_volume(tmp_path / "study", ramp((30, 20, 4)) % 1000, Modality="PT")
    (tmp_path / "mine.toml").write_text(ROUTINE.replace("blocks", "denoise"))
    options = ("-o", tmp_path / "out", "--format", "dicom", "--no-report")
    status, _, errors = cli("run", tmp_path / "mine.toml", tmp_path / "study", *options)
    assert (status, "only MR and CT" in errors) == (2, True)
    assert [path.name for path in tmp_path.glob("out/*") if path.suffix != ".json"] == ["study_denoised.nii.gz"]


def test_infer_adds_an_overlay_and_measurements_when_asked(tmp_path, cli):
    write_volume(tmp_path / "study", block_brain().voxels[:, :, 28:38])
    words = ("infer", "blocks", tmp_path / "study", "-o", tmp_path / "out")
    assert cli(*words, "--overlay") == (2, "", "error: --overlay is for DICOM: add --format dicom.\n")
    assert cli(*words, "--format", "dicom")[0] == 0
    assert len(list(tmp_path.glob("out/*/"))) == 1
    extras = ("--format", "dicom", "--overlay", "--measurements")
    assert ["done before" in cli(*words, *extras)[1] for _ in range(2)] == [False, True]
    folders = sorted(path.name for path in tmp_path.glob("out/*/"))
    assert folders == ["study_labels", "study_labels.measurements", "study_labels.overlay"]
    segmentation, report, overlay = series_in(tmp_path / "out" / name / "mrigui00001.dcm" for name in folders)
    reference = groups_in(report)["Left-Hippocampus"].referenced_segment
    assert reference.referenced_sop_instance_uid == segmentation.SOPInstanceUID
    assert len({each.SeriesNumber for each in (segmentation, report, overlay)}) == 3


def test_infer_writes_seconds_unless_milliseconds_are_asked_for(tmp_path, cli):
    for number, echo in enumerate((10, 50, 90), 1):
        signal = np.full((12, 10, 2), 4000 * np.exp(-echo / 80)).round()
        write_volume(tmp_path / f"study/{echo}", signal, number, EchoTime=echo, ScanningSequence="SE")
    for extra, expected in (((), 0.08), (("--milliseconds",), 80)):
        words = ("infer", "relaxometry-fit", tmp_path / "study", "-o", tmp_path / "out", "--format", "dicom", *extra)
        assert cli(*words)[0] == 0
        [image] = series_in([tmp_path / "out/study_T2map/mrigui00001.dcm"])
        assert pydicom.pixels.apply_rescale(image.pixel_array, image).max() == pytest.approx(expected, rel=0.01)


def test_the_overlay_has_a_labels_colour_just_where_the_label_lies(tmp_path, scan):
    voxels = np.zeros(scan.shape, np.uint16)
    voxels[3:9, 2:6, 5] = 7
    labels = replace(scan.derive(voxels, "labels", Kind.LABELS), colours={7: (255, 0, 0)})
    files = Delivery([Outgoing(labels, Making("m"), [scan])]).write(tmp_path / "out").files
    images = [pydicom.dcmread(path) for path in files if "overlay" in path.parent.name]
    places = []
    for image in images:
        red, green, _ = np.moveaxis(image.pixel_array[:140].astype(int), -1, 0)  # the legend is below
        rows, columns = np.nonzero(red - green > 50)
        steps = np.reshape(image.ImageOrientationPatient, (2, 3)) * np.array(image.PixelSpacing, float)[::-1, None]
        places += list(np.array(image.ImagePositionPatient) + np.column_stack([columns, rows]) @ steps)
    assert images[0].PatientOrientation == ["L", "P"]
    assert (len(images), len(places)) == (5, 24 * 7 * 7)
    np.testing.assert_allclose(np.mean(places, 0) * (-1, -1, 1), scan.to_world(np.argwhere(voxels)).mean(0), atol=1e-3)


def test_figures_and_diameters_are_reported_with_their_units_and_places(tmp_path, scan):
    times = replace(scan.derive(np.full(scan.shape, 0.08, np.float32), "T2map", Kind.MAP), unit="s")
    voxels = np.zeros(scan.shape, np.uint16)
    voxels[5:25, 5:10, 4] = 1
    labels = replace(scan.derive(voxels, "labels", Kind.LABELS), labels={1: "oedema"})
    found = {"regions": {"whole tumour": [1]}}

    def drawn(name, shape, *points, volume=scan):
        return DrawnFigure(name, Figure.of(shape, np.array([(-x, -y, 4) for x, y in points]), Plane(np.eye(3))), volume)

    figures = [
        drawn("läng\\e", Shape.LENGTH, (1, 1), (4, 5)),
        drawn("two", Shape.DIAMETERS, (5, 2), (5, 8), (0, 5), (10, 5)),
        drawn("angle", Shape.ANGLE, (9, 1), (1, 1), (5, 5)),
        drawn("region", Shape.ELLIPSE, (2, 2), (12, 22), volume=times),
        drawn("dot", Shape.FREEHAND, (2, 2)),
        drawn("no angle", Shape.ANGLE, (1, 1), (1, 1), (5, 5)),
        drawn("elsewhere", Shape.LENGTH, (1, 1), (4, 5), volume=replace(scan, dicom=None)),
    ]
    exported = Delivery([Outgoing(labels, Making("m", edited=True), found=found)], figures).write(tmp_path / "out")
    assert exported.notes == ["elsewhere is not in the structured report: 1_T1 has no DICOM study."]
    groups = groups_in(series_in(exported.files)[-1])
    assert numbers_of(groups["läng e"]) == [("Length", 5, "mm")]
    assert numbers_of(groups["two"]) == [("Long axis", 10, "mm"), ("Short axis", 6, "mm")]
    assert numbers_of(groups["angle"]) == [("Angle", 45, "deg")]
    assert numbers_of(groups["region"])[:2] == [("Area", 50 * np.pi, "mm2"), ("T2", 80, "ms")]
    [line] = sr.utils.find_content_items(groups["läng e"][0], value_type="SCOORD3D", recursive=True)
    assert (line.GraphicData, line.ReferencedFrameOfReferenceUID) == ([1, 1, 4, 4, 5, 4], "2.25.3")
    diameters = findings_of(labels, found).regions[0].diameters
    numbers = [number for _, number, _ in numbers_of(groups["whole tumour region"])]
    assert numbers == [0.2, diameters.longest.length, diameters.across.length]
    assert "Edited by hand" in comments_in(groups["oedema"][0])
