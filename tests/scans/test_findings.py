from dataclasses import replace

import numpy as np
import pytest

from mrigui.scans import freesurfer
from mrigui.scans.labels import PALETTE, label_colour
from mrigui.scans.measures.findings import findings_of
from mrigui.scans.measures.findings_csv import csv_rows
from mrigui.scans.measures.findings_text import text_table
from mrigui.scans.measures.run_facts import with_label_values
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks.label_pictures import outlined
from tests.brains import block_brain
from tests.helpers import oblique_affine

REGIONS = {"whole": [1, 2, 4], "core": [1, 4], "enhancing": [4]}


def table(volume, **found):
    heading, *rows = csv_rows(findings_of(volume, found), ())
    named = [dict(zip(heading, row, strict=True)) for row in rows]
    return {row["structure"]: row for row in named}


def cells(row, *columns):
    return [row[column] for column in columns]


def texts(volume, **found):
    shown = text_table(findings_of(volume, found))
    return {row.cells.name.strip(): list(row.cells[1:6]) for row in (*shown.summary, *shown.structures, *shown.lesions)}


def tumour(spacing=(1, 1, 1), affine=None):
    """An ellipsoid of 60 × 40 × 30 mm, turned by 30°, around a ball of 20 mm with an enhancing rim."""
    shape = np.rint(np.divide((80, 80, 42), spacing)).astype(int)
    x, y, z = (np.indices(shape).T * spacing - (40, 40, 21)).T
    along = x * np.cos(np.pi / 6) + y * np.sin(np.pi / 6)
    across = y * np.cos(np.pi / 6) - x * np.sin(np.pi / 6)
    radius = np.sqrt(x**2 + y**2 + z**2)
    inside = (along / 30) ** 2 + (across / 20) ** 2 + (z / 15) ** 2 < 1
    voxels = np.select([radius < 7, radius < 10, inside], [1, 4, 2]).astype(np.uint16)
    affine = np.diag([*spacing, 1.0]) if affine is None else affine
    return Volume(voxels, affine, kind=Kind.LABELS, labels={1: "necrosis", 2: "oedema", 4: "rim"})


def test_sides_asymmetry_shares_and_totals():
    brain = block_brain()
    rows = table(brain, intracranial_ml=200.0, intracranial_method="counted")
    columns = ("label", "voxels", "mL", "left_mL", "right_mL", "asymmetry_percent", "intracranial_percent")
    assert cells(rows["Right-Hippocampus"], *columns) == [53, 600, 0.6, 1, 0.6, 50, 0.3]
    assert rows["Ventricles"]["mL"] == 1
    assert rows["Brain"]["voxels"] == 56 * 56 * 47 + 20 * 20 * 19 - 1000
    assert cells(rows["Intracranial"], "mL", "note") == [200, "counted"]
    assert texts(brain, intracranial_ml=200.0)["Hippocampus"] == ["1.60", "1.00", "0.60", "+50.0", "0.80"]
    assert table(brain)["Left-Hippocampus"]["intracranial_percent"] is None


@pytest.mark.parametrize("thickness", [1, 7])
@pytest.mark.parametrize("turned", [False, True])
def test_each_lesion_has_its_size_place_and_side_on_any_grid(thickness, turned):
    brain = block_brain()
    voxels = brain.voxels[:, :, ::thickness]
    affine = brain.affine @ np.diag([1, 1, thickness, 1])
    if turned:
        voxels = voxels[::-1].transpose(2, 0, 1)
        affine = (affine @ [[-1, 0, 0, 59], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])[:, [2, 0, 1, 3]]
    rows = table(replace(brain, voxels=voxels, affine=affine), midplane=[1, 0, 0, 0])
    assert [cells(rows[f"Lesion {number}"], "mL", "place", "side") for number in (1, 2, 3, 4)] == [
        [0.14, "by the ventricles", "left"],
        [0.084, "by the cortex", "right"],
        [0.063, "deep", "right"],
        [0.028, "below the tentorium", "left"],
    ]
    assert cells(rows["Lesion 3"], "R_mm", "A_mm", "S_mm") == [9, 45, 45 if thickness == 1 else 42]
    assert cells(rows["Lesions"], "mL", "count") == [0.315, 4]
    assert cells(rows["Lesions deep"], "mL", "count") == [0.063, 1]


def test_a_ventricle_in_the_next_thick_slice_is_not_touched():
    voxels = np.full((9, 9, 5), 2, np.uint16)
    voxels[4, 4, 1:3] = [4, 77]
    places = []
    for thickness in (1, 7):
        volume = Volume(voxels, np.diag([1.0, 1, thickness, 1]), kind=Kind.LABELS, labels=freesurfer.NAMES)
        places.append(table(volume)["Lesion 1"]["place"])
    assert places == ["by the ventricles", "deep"]


def test_what_is_cut_off_has_no_plain_number_even_under_another_name():
    brain = block_brain()
    found = with_label_values({"cut_off": ["Left-Hippocampus"], "intracranial_ml": 200.0}, brain.labels)
    rows = table(brain, **found)
    numbers = ("voxels", "mL", "left_mL", "asymmetry_percent", "intracranial_percent")
    assert cells(rows["Left-Hippocampus"], *numbers, "at_least_mL", "note") == [*[None] * 5, 1, "cut off"]
    assert cells(rows["Right-Hippocampus"], *numbers) == [600, 0.6, None, None, 0.3]
    assert (rows["Brain"]["mL"], rows["Ventricles"]["mL"], rows["Lesions"]["mL"]) == (None, 1, 0.315)
    assert texts(brain, **found)["Hippocampus"] == ["≥1.60", "≥1.00", "0.60", "–", "–"]
    renamed = replace(brain, labels={**brain.labels, 17: "mine"})
    assert cells(table(renamed, **found)["mine"], "mL", "note") == [None, "cut off"]


def test_lesions_are_not_all_known_where_the_white_matter_or_one_of_them_is_cut_off():
    brain = block_brain()
    rows = table(brain, cut_off=["Left-Cerebral-White-Matter"])
    assert [rows[name]["mL"] for name in ("WM-hypointensities", "Lesions", "Lesion 1")] == [None, None, 0.14]
    rows = table(replace(brain, voxels=brain.voxels[:, :, 10:]))
    assert cells(rows["Lesion 4"], "mL", "at_least_mL") == [None, 0.016]
    assert [rows[name]["mL"] for name in ("WM-hypointensities", "Lesions", "Lesions deep")] == [None, None, 0.063]


def test_parts_with_a_side_get_a_total_for_each_side():
    names = {1: "left anterior", 2: "left posterior", 3: "right anterior", 4: "right posterior"}
    voxels = np.repeat(np.uint16([1, 2, 3, 4]), [2, 1, 1, 1]).reshape(5, 1, 1)
    volume = Volume(voxels, np.diag([10.0, 10, 10, 1]), kind=Kind.LABELS, labels=names)
    assert texts(volume)["total"] == ["5.00", "3.00", "2.00", "+40.0", ""]
    assert table(volume, cut_off=["right posterior"])["right total"]["mL"] is None


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.5, 0.8, 7)])
@pytest.mark.parametrize("oblique", [False, True])
def test_a_region_has_its_volume_and_two_perpendicular_diameters(spacing, oblique):
    volume = tumour(spacing, oblique_affine(spacing) if oblique else None)
    whole, core, enhancing = findings_of(volume, {"regions": REGIONS}).regions
    assert whole.millilitres == pytest.approx(4 / 3 * np.pi * 3 * 2 * 1.5, rel=0.03)
    for region, expected in ((whole, [60, 40]), (core, [20, 20]), (enhancing, [20, 20])):
        longest, across = region.diameters
        assert [longest.length, across.length] == pytest.approx(expected, abs=1.1)
        assert (longest.end - longest.start) @ (across.end - across.start) == pytest.approx(0, abs=1e-6)
    assert volume.to_index(whole.diameters.longest.middle) * spacing == pytest.approx([40, 40, 21], abs=1.1)


def test_diameters_are_axial_in_a_sagittal_file_and_do_not_span_two_tumours():
    volume = tumour()
    volume.voxels[:3, 77:, 21] = 2
    turned = replace(volume, voxels=volume.voxels.transpose(1, 2, 0), affine=volume.affine[:, [1, 2, 0, 3]])
    row = table(turned, regions=REGIONS)["whole"]
    assert cells(row, "longest_diameter_mm", "perpendicular_diameter_mm") == pytest.approx([60, 40], abs=1.1)


@pytest.mark.parametrize(("midplane", "sides"), [([1, 0, 0, -5], "right right"), ([-1, 0, 0, 30], "both left")])
def test_a_region_has_a_side(midplane, sides):
    rows = table(tumour(), regions=REGIONS, midplane=midplane)
    assert [rows[name]["side"] for name in ("whole", "core")] == sides.split()
    assert table(tumour(), regions=REGIONS)["whole"]["side"] is None


def test_a_region_that_the_contrasts_do_not_allow_gives_the_reason_and_no_number():
    found = {"regions": REGIONS, "unavailable": dict.fromkeys(["enhancing", "rim"], "It needs a T1 with contrast.")}
    rows = table(tumour(), **found)
    for name in ("enhancing", "rim"):
        assert cells(rows[name], "voxels", "mL", "longest_diameter_mm") == [None] * 3
        assert rows[name]["note"] == "It needs a T1 with contrast."
    assert rows["whole"]["mL"] == pytest.approx(37.7, abs=0.3)
    assert "It needs a T1 with contrast." in texts(tumour(), **found)
    cut = table(tumour(), regions=REGIONS, cut_off=["oedema"])
    assert cells(cut["whole"], "mL", "longest_diameter_mm", "note") == [None, None, "cut off"]
    assert cut["core"]["mL"] == pytest.approx(4.19, abs=0.1)


def test_what_a_model_left_out_altogether_is_listed_with_its_reason():
    found = {"regions": {"whole": [1, 2, 4]}, "unavailable": {"core": "It needs a T1ce scan."}}
    assert cells(table(tumour(), **found)["core"], "voxels", "mL", "note") == [None, None, "It needs a T1ce scan."]
    assert list(texts(tumour(), **found))[3:5] == ["core", "It needs a T1ce scan."]


def test_an_unknown_spacing_or_a_damaged_record_is_said():
    row = table(replace(tumour(), calibrated=False), regions=REGIONS)["core"]
    assert cells(row, "mL", "longest_diameter_mm", "note") == [None, None, "spacing unknown"]
    assert "damaged" in table(tumour(), cut_off=3)["rim"]["warnings"]


def test_only_a_map_with_freesurfers_names_has_its_colours():
    assert label_colour(17, freesurfer.NAMES) == label_colour(53, {**freesurfer.NAMES, 53: "mine"}) == (220, 216, 20)
    assert label_colour(2, {2: "oedema", 4: "enhancing"}) == label_colour(2) == tuple(PALETTE[2])
    picture = outlined(np.zeros((4, 4)), np.full((4, 4), 77), filled=True, names=freesurfer.NAMES)
    assert picture.pixels[0, 0].tolist() == [200, 70, 255]
