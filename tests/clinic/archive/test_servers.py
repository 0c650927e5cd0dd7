"""Against Orthanc, plain and encrypted, and against dcmqrscp."""

import socket
import subprocess
import tempfile
import threading
import time
from datetime import date
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
import pytest
from cryptography.hazmat.primitives import serialization
from PIL import Image
from pydicom import uid
from pynetdicom.acse import ACSE
from pynetdicom.association import Association

import mrigui
from mrigui import UserError
from mrigui.clinic.archive import searching
from mrigui.clinic.archive.connecting import echo
from mrigui.clinic.archive.links import encodings
from mrigui.clinic.archive.retrieving import open_study
from mrigui.clinic.archive.searching import priors_of, search, series_of
from mrigui.clinic.archive.secrets import Secret
from mrigui.clinic.archive.sending import send, send_files
from mrigui.clinic.archive.studies import Query, RemoteSeries
from mrigui.engine.control import Cancelled
from tests.archives import (
    beside,
    bringing_images_through_relay,
    instances,
    large,
    study_of,
    through_relay,
    without_pixels,
)
from tests.dicom import as_dicom
from tests.helpers import SHARED, needs_real_data, write_series
from tests.orthanc import changed, free_port

ORTHANC = ["orthanc c-get", "orthanc c-move", "orthanc dicomweb"]
DCMTK = ["dcmqrscp c-get", "dcmqrscp c-move"]
ENCRYPTED = ["encrypted c-get", "encrypted c-move", "encrypted dicomweb"]
SEARCHED = ["orthanc c-get", "orthanc dicomweb", "dcmqrscp c-get"]
HALF = 600_000
"""Bytes: in the fifth of eight `large` slices."""


def on(*nodes):
    return pytest.mark.parametrize("node", nodes, indirect=True)


def slices_of(opened):
    """The value that fills each slice of each scan."""
    return [scan.voxels[0, 0].tolist() for scan in opened.cases[0].volumes]


def is_listening(node):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", node.own_port)) == 0


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder, which must be empty afterwards."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


@on(*ORTHANC, *DCMTK, *ENCRYPTED)
def test_a_whole_study_is_sent_and_opens_in_spite_of_objects_that_are_not_images(node, scratch):
    first = instances(4)
    report = without_pixels(first, uid.BasicTextSRStorage, Modality="SR", SeriesInstanceUID=uid.generate_uid())
    echo(node)
    send(node, [*first, without_pixels(first, uid.RawDataStorage), *beside(first), report])
    texts = []
    opened = open_study(node, study_of(node, first), progress=texts.append)
    assert (slices_of(opened), opened.problems) == ([[100, 101, 102, 103], [100, 101, 102]], [])
    assert "Retrieving series 2 of 2: image 3 of 3" in texts
    assert not is_listening(node)


@needs_real_data
def test_a_real_series_is_retrieved_denoised_sent_back_and_found_in_its_study(orthanc):
    [original] = mrigui.open_case(SHARED / "formats/hitachi_shoulder_oblique/input").volumes
    send_files(orthanc, original.sources)
    [study] = search(orthanc, Query(original.patient.id)).studies
    [series] = series_of(orthanc, study)
    [scan] = open_study(orthanc, study).cases[0].volumes
    np.testing.assert_array_equal(scan.voxels, original.voxels)
    denoised = mrigui.infer("denoise", scan, sigma=0.03 * scan.voxels.max())["denoised"]
    send(orthanc, as_dicom(denoised, "denoise"))
    [result] = (each for each in series_of(orthanc, study) if each != series)
    assert result.description == "denoised by denoise - research use only"
    [back] = open_study(orthanc, study, [result]).cases[0].volumes
    np.testing.assert_allclose(back.voxels, denoised.voxels, atol=1e-3 * scan.voxels.max())


@on("orthanc c-get")
def test_an_object_that_cannot_be_sent_stops_a_series_only_if_it_may_be_an_image(node):
    first = instances(3)
    second = beside(first)
    second[1].SOPClassUID = second[1].file_meta.MediaStorageSOPClassUID = uid.UltrasoundImageStorage
    send(node, [*first, without_pixels(first, uid.SurfaceSegmentationStorage), *second])
    opened = open_study(node, study_of(node, first))
    assert slices_of(opened) == [[100, 101, 102]]
    [problem] = opened.problems
    assert "In series 2 T2 axial, " in problem
    assert problem.endswith("of 3 images arrived, so the series was not opened.")


def compressed(path, syntax):
    instance = pydicom.dcmread(path)
    bits = 8 if syntax == uid.JPEGBaseline8Bit else 12
    pixels = instance.pixel_array.astype(np.uint8 if bits == 8 else np.uint16)
    instance.set_pixel_data(pixels, "MONOCHROME2", bits)
    instance.save_as(path)
    programs = {
        uid.JPEGLosslessSV1: "dcmcjpeg +e1",
        uid.JPEGLossless: "dcmcjpeg +el",
        uid.JPEGBaseline8Bit: "dcmcjpeg +eb +un +sr",
        uid.JPEGExtended12Bit: "dcmcjpeg +ee +un +bt +sr",
        uid.JPEGLSLossless: "dcmcjpls",
        uid.JPEGLSNearLossless: "dcmcjpls +en +un +md 1",
        uid.RLELossless: "dcmcrle",
        uid.DeflatedExplicitVRLittleEndian: "dcmconv +td",
        uid.ExplicitVRBigEndian: "dcmconv +tb",
    }
    if syntax in programs:
        subprocess.run([*programs[syntax].split(), path, path], check=True)
        return pydicom.dcmread(path)
    stream = BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG2000", no_jp2=True, num_resolutions=2)
    instance.PixelData = pydicom.encaps.encapsulate([stream.getvalue()])
    instance["PixelData"].VR = "OB"
    instance["PixelData"].is_undefined_length = True
    instance.file_meta.TransferSyntaxUID = syntax
    return instance


@pytest.fixture(scope="module")
def in_every_syntax(orthanc, tmp_path_factory):
    """A study with a series in each syntax that is offered, and last one in 12-bit JPEG, which is not."""
    folder = tmp_path_factory.mktemp("syntaxes")
    syntaxes = [*encodings.compressions_of(uid.MRImageStorage), uid.JPEGExtended12Bit]
    tags = {"PatientID": "SYNTAXES", "StudyInstanceUID": uid.generate_uid()}
    for number, syntax in enumerate(syntaxes, 1):
        send(orthanc, [compressed(path, syntax) for path in write_series(folder, 2, number, **tags)])
    return syntaxes


@on(*ORTHANC)
def test_every_readable_syntax_arrives_and_the_node_unpacks_the_rest(node, in_every_syntax):
    [study] = search(node, Query("SYNTAXES")).studies
    opened = open_study(node, study)
    assert opened.problems == []
    np.testing.assert_allclose(slices_of(opened), [[100, 101]] * len(in_every_syntax), atol=1)
    arrived = [scan.dicom.header.file_meta.TransferSyntaxUID for scan in opened.cases[0].volumes]
    assert arrived == [*in_every_syntax[:-1], uid.ExplicitVRLittleEndian]


@on(*SEARCHED)
def test_a_study_is_found_by_name_id_or_accession_number(node):
    tag = node.protocol[-3:]
    send(node, instances(2, PatientName=f"ÅBERG{tag.upper()}^SIV", PatientID=f"S77{tag}", AccessionNumber=f"A1{tag}"))
    for query in (Query(f"Åberg{tag}, S"), Query(f" S77{tag} "), Query(accession=f"A1{tag}")):
        [found] = search(node, query).studies
        assert (found.patient.name, found.date) == (f"ÅBERG{tag.upper()}, SIV", "2024-02-29")
    assert [(series.number, series.modality) for series in series_of(node, found)] == [(1, "MR")]
    assert search(node, Query(f"Öberg{tag}, S")).studies == []
    assert search(node, Query(f"S77{tag}", "A999")).studies == []
    with pytest.raises(UserError, match="Give a patient's name"):
        search(node, Query("*"))
    with pytest.raises(UserError, match="0 of 8 images arrived"):
        open_study(node, found, [RemoteSeries(found.uid, "1.2.3", images=8)])


@pytest.fixture(scope="module")
def busy_days(orthanc, dcmqrscp):
    """Sixty studies, twenty on each of three days."""
    studies = [instances(1, StudyDate=f"1999010{1 + number % 3}")[0] for number in range(60)]
    for node in (orthanc, dcmqrscp):
        send(node, studies)


@on(*SEARCHED)
def test_a_search_by_date_gives_more_than_fifty_studies_and_says_when_there_are_too_many(node, busy_days, monkeypatch):
    all_days = Query(since=date(1999, 1, 1), until=date(1999, 1, 3), only_mr=True)
    found = search(node, all_days)
    assert [study.date for study in found.studies] == [f"1999-01-0{day}" for day in (3, 2, 1) for _ in range(20)]
    assert not found.caution
    assert len(search(node, Query(since=date(1999, 1, 2), until=date(1999, 1, 2))).studies) == 20
    monkeypatch.setattr(searching, "MOST_STUDIES", 30)
    found = search(node, all_days)
    assert (len(found.studies), found.caution[:26]) == (30, "More than 30 studies match")


@on(*SEARCHED)
def test_the_priors_are_the_earlier_mr_studies_of_the_same_person(node):
    patient = {"PatientID": f"PR*{node.protocol}", "PatientBirthDate": "19700101"}
    others = [
        {"StudyDate": "20220101"},
        {"StudyDate": "20230101"},
        {"StudyDate": "20250101"},
        {"StudyDate": "20210101", "Modality": "CT"},
        {"StudyDate": "20200101", "PatientID": f"PRx{node.protocol}"},
        {"StudyDate": "20190101", "PatientName": "Someone^Else"},
        {"StudyDate": "20180101", "PatientBirthDate": "19800101"},
    ]
    send(node, [instances(1, **patient | tags)[0] for tags in [{"AccessionNumber": node.protocol}, *others]])
    [study] = search(node, Query(accession=node.protocol)).studies
    priors = priors_of(node, study)
    assert [prior.date for prior in priors.studies] == ["2023-01-01", "2022-01-01"]
    assert priors.caution == "2 earlier studies have this ID with another name, birth date or issuer."


@on(*(each for each in (*ORTHANC, *DCMTK, *ENCRYPTED) if "c-move" not in each))
def test_a_connection_that_drops_half_way_opens_nothing_and_the_next_try_works(node, scratch):
    series = instances(edit=large)
    send(node, series)
    study = study_of(node, series)
    with (
        through_relay(node, HALF) as broken,
        pytest.raises(UserError, match=r"In series 1.*, [04] of 8 images arrived, so nothing was opened"),
    ):
        open_study(broken, study)
    assert slices_of(open_study(node, study)) == [list(range(100, 108))]


@on("orthanc c-move", "dcmqrscp c-move", "encrypted c-move")
def test_when_the_way_back_drops_the_missing_images_are_asked_for_again(node, scratch):
    series = instances(6, edit=large)
    send(node, series)
    study = study_of(node, series)
    with bringing_images_through_relay(node, HALF) as broken:
        assert slices_of(open_study(broken, study)) == [list(range(100, 106))]
    with (
        bringing_images_through_relay(node, 60_000) as broken,
        pytest.raises(UserError, match="0 of 6 images arrived, so the series was not opened"),
    ):
        open_study(broken, study)


@on(*SEARCHED)
def test_a_connection_that_drops_while_sending_names_what_is_missing_and_sending_again_adds_no_copy(node):
    series = instances(edit=large)
    with (
        through_relay(node, HALF) as broken,
        pytest.raises(UserError, match=r'hung up\. 4 of 8 images arrived, and it did not confirm 5 to 8 of "T1 axial"'),
    ):
        send(broken, series)
    send(node, series)
    assert slices_of(open_study(node, study_of(node, series))) == [list(range(100, 108))]


@on(*ORTHANC)
def test_a_node_that_falls_silent_inside_an_image_is_cancelled_or_timed_out(node, scratch):
    series = instances(edit=large)
    send(node, series)
    study = study_of(node, series)
    stalled = threading.Event()

    def cancel_once_stalled(_):
        if stalled.is_set():
            raise Cancelled

    with bringing_images_through_relay(changed(node, timeout=600), HALF, stalled) as silent:
        with pytest.raises(Cancelled):
            open_study(silent, study, progress=cancel_once_stalled)
        assert not is_listening(silent)
        with pytest.raises(UserError, match=r"gave no answer in 2 s\..* so nothing was opened"):
            open_study(changed(silent, timeout=2), study)


@on("orthanc c-get", "dcmqrscp c-get")
def test_a_refusal_and_a_closed_port_are_told_apart(node):
    with pytest.raises(UserError, match="refused the connection: check both AE titles"):
        echo(changed(node, title="OTHER"))
    with pytest.raises(UserError, match="could not be reached"):
        echo(changed(node, port=free_port()))
    with pytest.raises(UserError, match="could not be reached"):
        echo(changed(node, protocol="dicomweb", url=f"http://127.0.0.1:{free_port()}"))


@on("orthanc c-move", "dcmqrscp c-move")
def test_a_move_that_cannot_come_back_says_what_to_set_up(node):
    series = instances(2)
    send(node, series)
    study = study_of(node, series)
    with pytest.raises(UserError, match=r"STRANGER\. Its administrator must enter that AE title"):
        open_study(changed(node, own_title="STRANGER"), study)
    with socket.create_server(("127.0.0.1", node.own_port)), pytest.raises(UserError, match="cannot listen on port"):
        open_study(node, study)


@on("encrypted c-get", "encrypted dicomweb")
def test_a_certificate_of_another_authority_or_host_is_refused(node, certificates):
    by_name = {"host": "localhost", "url": node.url.replace("127.0.0.1", "localhost")}
    for fields in ({"authority": certificates.other_authority}, {"authority": None}, by_name):
        with pytest.raises(UserError, match=r"The certificate of Orthanc .* is not trusted"):
            echo(changed(node, **fields))


@on("encrypted c-get", "encrypted dicomweb")
def test_a_node_that_does_not_trust_this_machine_says_so(node, certificates):
    for certificate in (certificates.other_client, None):
        with pytest.raises(UserError, match="trusts this machine"):
            echo(changed(node, certificate=certificate))


def test_tls_on_one_side_only_and_wrong_files_are_named(orthanc, encrypted, certificates, tmp_path):
    mistakes = {
        "needs no TLS": changed(encrypted, tls=False, authority=None, certificate=None),
        "check that it uses TLS": changed(orthanc, tls=True),
        "none.pem does not exist": changed(encrypted, authority=str(tmp_path / "none.pem")),
        "holds no certificate in PEM": changed(encrypted, authority=__file__),
        "are not a certificate and its key": changed(encrypted, key=certificates.other_client),
    }
    for words, node in mistakes.items():
        with pytest.raises(UserError, match=words):
            echo(node)


def test_a_locked_key_opens_with_its_password(encrypted, certificates, tmp_path):
    key = serialization.load_pem_private_key(Path(certificates.client).read_bytes(), None)
    locking = serialization.BestAvailableEncryption(b"sesame")
    content = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locking)
    (tmp_path / "locked.pem").write_bytes(content)
    node = changed(encrypted, key=str(tmp_path / "locked.pem"))
    with pytest.raises(UserError, match="is locked, and its password is missing or wrong"):
        echo(node)
    Secret.KEY_PASSWORD.keep(node, "sesame")
    echo(node)


def test_a_missing_or_wrong_token_is_named_but_never_quoted(orthanc):
    node = changed(orthanc, protocol="dicomweb")
    with pytest.raises(UserError, match=r"asks for a token: .* MRIGUI_TOKEN_ORTHANC"):
        echo(node)
    for token, words in (("expired", "refused the token"), ("two\nlines", "has a space, a line break")):
        Secret.TOKEN.keep(node, "hush" + token)
        with pytest.raises(UserError, match=words) as refusal:
            echo(node)
        assert "hush" not in str(refusal.value)


class NeverPausing(threading.Event):
    """Lets pynetdicom's thread go on while it counts as paused, as happens now and then on a busy machine."""

    def wait(self, timeout=None):
        time.sleep(0.002)
        return True


@on("dcmqrscp c-get")
def test_no_answer_is_lost_to_pynetdicoms_own_thread(node, monkeypatch):
    first = instances(2)
    send(node, first)
    find = Association.send_c_find

    def find_slowly(association, *request):
        association._reactor_checkpoint = NeverPausing()
        answers = find(association, *request)
        time.sleep(0.3)
        return answers

    monkeypatch.setattr(Association, "send_c_find", find_slowly)
    assert [series.number for series in series_of(node, study_of(node, first))] == [first[0].SeriesNumber]


@on("dcmqrscp c-get")
def test_a_refusal_is_named_even_if_the_node_has_hung_up_since(node, monkeypatch):
    ask = ACSE.send_request

    def ask_and_dawdle(service):
        ask(service)
        time.sleep(0.5)

    monkeypatch.setattr(ACSE, "send_request", ask_and_dawdle)
    with pytest.raises(UserError, match="refused the connection"):
        echo(changed(node, title="WRONG"))
