"""The flags, counters and headers that real converters write, and what each must come to."""

import ismrmrd
import numpy as np
import pytest

import mrigui
from tests.kspace import gain, lines, rss, save_fastmri, scanned, xml_header
from tests.scans.test_ismrmrd import IMAGES, KSPACE, MATRIX, line, lines_of

AXIAL = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1)}
SLICE = KSPACE[0]
CALIBRATION = ismrmrd.ACQ_IS_PARALLEL_CALIBRATION
REVERSE = ismrmrd.ACQ_IS_REVERSE


def header(encoded=MATRIX, recon=MATRIX, encoded_mm=(120, 144, 4), recon_mm=(120, 144, 4), sequence="", **options):
    text = xml_header(encoded, recon, **options).replace("<TR>500</TR>", sequence)
    before, *spaces = text.split("<fieldOfView_mm>")
    for (x, y, z), space in zip((encoded_mm, recon_mm), spaces, strict=True):
        before += f"<fieldOfView_mm><x>{x}</x><y>{y}</y><z>{z}</z>{space[space.index('</fieldOfView_mm>') :]}"
    return before


def listing(tag, values):
    return "".join(f"<{tag}>{value}</{tag}>" for value in values)


def mode(name):
    return f"<parallelImaging><calibrationMode>{name}</calibrationMode></parallelImaging>"


def save(path, acquisitions, text=None, name="dataset"):
    with ismrmrd.Dataset(path, name) as dataset:
        dataset.write_xml_header(text or header())
    with ismrmrd.File(path, "a") as file:
        file[name].acquisitions = list(acquisitions)
    return path


@pytest.fixture
def opened(tmp_path):
    def open_(acquisitions, text=None):
        [volume] = mrigui.open_case(save(tmp_path / "scan.h5", acquisitions, text)).volumes
        return volume

    return open_


def notes(volume):
    return " ".join(note for note in volume.notes if "no orientation" not in note)


def frames_of(counter, kspaces):
    return [each for index, kspace in enumerate(kspaces) for each in lines_of(kspace, counters={counter: index})]


def without(readout=0, phase=0):
    kspace = SLICE.copy()
    kspace[:, :readout] = 0
    kspace[:, :, :phase] = 0
    return kspace


@pytest.mark.parametrize(("recon_mm", "thickness"), [(3, 3), (0, 4.5)])
def test_the_slice_thickness_is_the_images_own(tmp_path, opened, recon_mm, thickness):
    text = header(encoded_mm=(120, 144, 4.5), recon_mm=(120, 144, recon_mm))
    [fastmri] = mrigui.open_case(save_fastmri(tmp_path / "knee.h5", KSPACE, text)).volumes
    assert fastmri.spacing.tolist() == opened(lines_of(SLICE), text).spacing.tolist() == [2, 2, thickness]


@pytest.mark.parametrize(
    ("recon", "recon_mm", "shape"),
    [
        ((60, 48), (120, 96, 4), (60, 48)),  # phase oversampling
        ((60, 96), (120, 144, 4), (60, 72)),  # reduced phase resolution
        ((60, 64), (120, 96, 4), (60, 48)),  # both
        ((60, 48), (120, 144, 4), (60, 72)),  # a coarser image of the whole field of view
    ],
)
def test_the_image_has_the_field_of_view_that_the_header_asks_for(opened, recon, recon_mm, shape):
    volume = opened(lines_of(SLICE), header(recon=recon, recon_mm=recon_mm))
    margin = (72 - shape[1]) // 2
    np.testing.assert_allclose(volume.voxels[..., 0], rss(SLICE)[:, margin : 72 - margin], atol=1e-5)
    assert (volume.spacing.tolist(), notes(volume)) == ([2, 2, 4], "")


def test_oversampling_that_the_field_of_view_omits_does_not_halve_the_pixel(opened):
    oversampled = scanned(np.pad(IMAGES[:1], ((0, 0), (30, 30), (0, 0))), 4)[0]
    volume = opened(lines_of(oversampled), header((120, 72)))
    assert (volume.shape, volume.spacing.tolist()) == ((60, 72, 1), [2, 2, 4])
    assert "oversampled twice" in notes(volume)


@pytest.mark.parametrize(("encoded_lines", "cut"), [(72, 18), (72, 9), (54, 18), (45, 27)])
def test_a_centre_line_that_the_data_contradict_is_mended(opened, encoded_lines, cut):
    volume = opened(lines_of(SLICE[..., cut:]), header((60, encoded_lines)))
    np.testing.assert_allclose(volume.raw.samples[0, 0], without(phase=cut), atol=1e-5)
    assert f"centre of k-space is taken to be line {36 - cut}," in notes(volume)


@pytest.mark.parametrize("encoded_samples", [60, 45])
def test_a_partial_echo_that_claims_to_be_centred_is_mended(opened, encoded_samples):
    volume = opened(lines_of(SLICE[:, 15:]), header((encoded_samples, 72)))
    np.testing.assert_allclose(volume.raw.samples[0, 0], without(readout=15), atol=1e-5)
    assert "taken to be sample 15," in notes(volume)


def spiked():
    kspace = without(phase=18)
    kspace[:, 10, 60] = 1e3
    return kspace


@pytest.mark.parametrize(
    "kspace",
    [
        np.roll(SLICE, (7, 9), (1, 2)),
        np.roll(SLICE, 4, 2) * lines(72, 2),
        np.roll(SLICE, 2, 2) * (np.arange(72) >= 18),
        SLICE * (np.arange(72) < 28),
        spiked(),
        scanned(0 * IMAGES[:1], 4)[0] * (np.arange(72) >= 18),
    ],
    ids=["full with a phase ramp", "undersampled with one", "partial with one", "stopped early", "spike", "noise"],
)
def test_a_true_centre_is_kept(opened, kspace):
    volume = opened(lines_of(kspace, np.flatnonzero(kspace.any((0, 1)))))
    np.testing.assert_allclose(volume.raw.samples[0, 0], kspace, atol=1e-5)
    assert not notes(volume)


def test_steps_below_zero_are_counted_from_the_centre(opened):
    signed = [line(SLICE[..., step], (step - 36) % 2**16) for step in range(18, 72)]
    volume = opened(signed, header().replace("<center>36", "<center>0"))
    np.testing.assert_allclose(volume.raw.samples[0, 0], without(phase=18), atol=1e-5)


@pytest.mark.parametrize(("centre", "before", "after"), [(29, 0, 0), (15, 0, 0), (33, 4, 2)])
def test_a_reversed_asymmetric_echo_lies_as_the_forward_one(opened, centre, before, after):
    stored = np.pad(SLICE[:, :14:-1], ((0, 0), (before, after), (0, 0)), constant_values=99)
    fields = {"center_sample": centre, "discard_pre": before, "discard_post": after}
    backwards = lines_of(stored, counters={"contrast": 1}, flag=REVERSE, **fields)
    volume = opened([*lines_of(SLICE[:, 15:], center_sample=15), *backwards])
    np.testing.assert_allclose(volume.raw.samples[:, 0], [without(readout=15)] * 2, atol=1e-5)
    assert not notes(volume)


@pytest.mark.parametrize("extra", [mode("separate"), mode("embedded"), ""])
def test_reference_lines_that_are_numbered_on_their_own_give_the_maps(opened, extra):
    reference = 5j * SLICE[..., 24:48]
    volume = opened([*lines_of(reference, flag=CALIBRATION), *lines_of(SLICE, range(0, 72, 2))], header(extra=extra))
    np.testing.assert_allclose(volume.raw.calibration[0, ..., 24:48], reference, atol=1e-4)
    assert (volume.raw.acceleration, notes(volume)) == (2, "")
    image = mrigui.infer("compressed-sensing", volume)["reconstruction"].voxels
    assert gain(image, volume.raw.samples[0], IMAGES[0]) > 20


def test_embedded_lines_stay_embedded_under_a_wrong_centre(opened):
    measured = lines(72, 2) & (np.arange(72) >= 18)
    flags = {step: CALIBRATION if step % 2 else None for step in np.flatnonzero(measured)}
    volume = opened(line(SLICE[..., step], step - 18, flag) for step, flag in flags.items())
    np.testing.assert_allclose(volume.raw.samples[0, 0], SLICE * measured, atol=1e-5)


def test_the_echoes_of_a_reference_scan_do_not_cancel(opened):
    echoes = [
        lines_of(sign * SLICE, range(24, 48), flag=CALIBRATION, counters={"contrast": sign < 0}) for sign in (1, -1)
    ]
    volume = opened([*echoes[0], *echoes[1], *lines_of(SLICE, range(0, 72, 2))], header(extra=mode("separate")))
    np.testing.assert_allclose(volume.raw.calibration[0, ..., 24:48], SLICE[..., 24:48], atol=1e-5)


@pytest.mark.parametrize("phase_mm", [144, 200])
def test_a_reference_in_its_own_encoding_space_must_have_the_images_field_of_view(opened, phase_mm):
    second = header((30, 24), encoded_mm=(120, phase_mm, 4))
    second = second[second.index("<encoding>") : second.index("<sequenceParameters>")]
    reference = lines_of(SLICE[:, 15:45, 24:48], flag=CALIBRATION, encoding_space_ref=1)
    volume = opened([*reference, *lines_of(SLICE, range(0, 72, 2))], header().replace("<seq", f"{second}<seq"))
    if phase_mm == 144:
        np.testing.assert_allclose(volume.raw.calibration[0, :, 15:45, 24:48], SLICE[:, 15:45, 24:48], atol=1e-5)
    else:
        assert volume.raw.calibration is None
        assert "another field of view" in notes(volume)


def test_a_multi_echo_file_gives_its_t2(opened):
    times = [10, 30, 60, 100]
    echoes = [SLICE * np.exp(-time / 80) for time in times]
    sequence = f"<TR>3000</TR>{listing('TE', [*times, 0, 0])}<flipAngle_deg>90</flipAngle_deg>"
    volume = opened(frames_of("contrast", echoes), header(sequence=sequence))
    assert volume.acquisition == {"RepetitionTime": 3, "EchoTime": [0.01, 0.03, 0.06, 0.1], "FlipAngle": 90}
    t2 = mrigui.infer("relaxometry-fit", volume)["T2map"].voxels
    assert np.median(t2[IMAGES[0] > 0.3]) == pytest.approx(0.08, rel=0.01)


def test_echoes_and_sets_each_take_their_own_list(opened):
    counters = [{"set": index // 2, "contrast": index % 2} for index in range(4)]
    text = header(sequence=listing("TE", [10, 20]) + listing("TI", [100, 900]))
    volume = opened([each for counter in counters for each in lines_of(SLICE, counters=counter)], text)
    assert volume.acquisition == {"EchoTime": [0.01, 0.02, 0.01, 0.02], "InversionTime": [0.1, 0.1, 0.9, 0.9]}
    assert "one for each set" in notes(volume)


def test_contrasts_may_differ_in_their_flip_angle_alone(opened):
    text = header(sequence=listing("TE", [4]) + listing("flipAngle_deg", [3, 20]))
    volume = opened(frames_of("contrast", [SLICE] * 2), text)
    assert (volume.acquisition, notes(volume)) == ({"EchoTime": 0.004, "FlipAngle": [3, 20]}, "")


@pytest.mark.parametrize("times", [[10], [10, 20]])
def test_too_few_echo_times_are_given_to_no_frame(opened, times):
    volume = opened(frames_of("contrast", [SLICE] * 3), header(sequence=listing("TE", times)))
    assert "EchoTime" not in volume.acquisition
    assert f"lists {len(times)} echo time" in notes(volume)


def test_diffusion_weightings_that_count_as_averages_are_frames(opened):
    weightings = listing("diffusion", ["<bvalue>0</bvalue>", "<bvalue>800</bvalue>"])
    text = header(sequence=f"<diffusionDimension>average</diffusionDimension>{weightings}")
    volume = opened(frames_of("average", KSPACE[:2]), text)
    np.testing.assert_allclose(volume.raw.samples[:, 0], KSPACE[:2], atol=1e-5)
    assert volume.gradients.b_values == (0, 800)


def test_a_users_counter_makes_frames_only_if_it_repeats_the_scan(opened):
    volume = opened(
        line(
            KSPACE[frame, ..., step], step, counters={"user": (step % 4, frame, 0, 0, 0, 36, 0, 0), "segment": step % 4}
        )
        for frame in range(2)
        for step in range(72)
    )
    np.testing.assert_allclose(volume.raw.samples[:, 0], KSPACE[:2], atol=1e-5)
    assert not notes(volume)


@pytest.mark.parametrize(("numbers", "directions"), [((0, 0, 0), AXIAL), ((0, 1, 2), {})])
def test_positions_order_and_space_slices_that_lack_numbers_or_directions(opened, numbers, directions):
    volume = opened(
        each
        for number, place in zip(numbers, (0, 2, 1), strict=True)
        for each in lines_of(KSPACE[place], counters={"slice": number}, position=(0, 0, 6 * place), **directions)
    )
    np.testing.assert_allclose(volume.raw.samples[0], KSPACE, atol=1e-5)
    assert (volume.spacing.tolist(), notes(volume)) == ([2, 2, 6], "")


def test_lines_that_are_no_part_of_the_image_are_left_out(opened):
    others = [line(np.full((4, 60), 99), 36, flag) for flag in (23, 24, 26, 27, 28, 29, 30, 31)]
    volume = opened([*others, *lines_of(SLICE)])
    np.testing.assert_allclose(volume.raw.samples[0, 0], SLICE, atol=1e-5)
    assert not notes(volume)


ALTERNATING = [
    line(SLICE[:, ::-1, step], step, REVERSE) if step % 2 else line(SLICE[..., step], step) for step in range(72)
]
NOTED = {
    "72 of its 144 lines repeat": lines_of(SLICE) * 2,
    "missing in 1 of its 2 images": [*lines_of(SLICE), *lines_of(SLICE, range(9), counters={"repetition": 1})],
    "only 2 of its 3 slices": [*lines_of(SLICE), *lines_of(SLICE, counters={"slice": 2})],
    "move or turn": [*lines_of(SLICE), *lines_of(SLICE, counters={"repetition": 1}, position=(0, 0, 9))],
    "may have a ghost": ALTERNATING,
}


@pytest.mark.parametrize("note", NOTED)
def test_what_cannot_be_mended_is_said(opened, note):
    assert note in notes(opened(NOTED[note]))


MULTIBAND = "<parallelImaging><multiband><multiband_factor>2</multiband_factor></multiband></parallelImaging>"
RAMPED = "<trajectoryDescription><identifier>ConventionalEPI</identifier></trajectoryDescription>"


@pytest.mark.parametrize(
    ("cause", "acquisitions", "extra"),
    [
        ("echo-planar", [line(SLICE[..., 36], 36, ismrmrd.ACQ_IS_PHASECORR_DATA), *ALTERNATING], ""),
        ("echo-planar", lines_of(SLICE), RAMPED),
        ("multiband", lines_of(SLICE), MULTIBAND),
        ("compressed samples", lines_of(SLICE, flag=ismrmrd.ACQ_COMPRESSION2), ""),
        ("several measurements", [*lines_of(SLICE), *lines_of(SLICE, measurement_uid=7)], ""),
        ("different numbers of coils", [*lines_of(SLICE), *lines_of(SLICE[:1], counters={"set": 1})], ""),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(opened, cause, acquisitions, extra):
    with pytest.raises(mrigui.UserError, match=f"scan.h5 .*{cause}"):
        opened(acquisitions, header(extra=extra))


def test_every_data_set_of_a_file_is_read_or_named(tmp_path):
    path = save(tmp_path / "scan.h5", [line(SLICE[..., 0], flag=ismrmrd.ACQ_IS_NOISE_MEASUREMENT)], name="adjustment")
    save(path, lines_of(KSPACE[0]), name="first")
    save(path, lines_of(KSPACE[1]), name="second")
    volumes = mrigui.open_case(path).volumes
    np.testing.assert_allclose([volume.raw.samples[0, 0] for volume in volumes], KSPACE[:2], atol=1e-5)
    assert "adjustment" in notes(volumes[0])
