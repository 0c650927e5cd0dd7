"""Against stand-ins that do what the real servers cannot be made to do."""

import json
import logging
import threading
import time
from io import BytesIO
from urllib.parse import parse_qs, urlsplit

import pytest
from pydicom import uid
from pynetdicom import AE, build_context, evt

from mrigui import UserError
from mrigui.clinic.archive.connecting import echo
from mrigui.clinic.archive.retrieving import open_study
from mrigui.clinic.archive.searching import priors_of, search
from mrigui.clinic.archive.secrets import Secret
from mrigui.clinic.archive.sending import send, send_files
from mrigui.clinic.archive.studies import Query, RemoteSeries, RemoteStudy
from mrigui.clinic.elements import item
from mrigui.scans.volume import Patient
from tests.archives import faulty_node, instances, web_node, without_pixels

JSON = {"Content-Type": "application/dicom+json; charset=utf-8"}


def open_series(node, series, images=None):
    remote = RemoteSeries(series[0].StudyInstanceUID, series[0].SeriesInstanceUID, images=images)
    return open_study(node, RemoteStudy(remote.study_uid), [remote])


def test_a_partial_send_says_what_did_not_arrive_and_goes_on_past_a_class_that_is_refused():
    series = instances()
    report = without_pixels(series, uid.BasicTextSRStorage, SeriesInstanceUID="1.2", SeriesDescription="Volumes")
    with faulty_node((evt.EVT_C_STORE, lambda event: 0xA700 * (event.dataset.InstanceNumber in (3, 4, 5, 8)))) as node:
        with pytest.raises(UserError) as refusal:
            send(node, [report, *series])
        assert str(refusal.value) == (
            f"{node} does not take Basic Text SR Storage. {node} refused with status A700. "
            '4 of 9 images arrived, and it did not confirm "Volumes"; 3 to 5, 8 of "T1 axial".'
        )
        series[0].file_meta.TransferSyntaxUID = uid.RLELossless
        with pytest.raises(UserError, match="does not take MR Image Storage as RLE Lossless"):
            send(node, series[:1])
        with pytest.raises(UserError, match="does not offer Verification"):
            echo(node)
        with pytest.raises(UserError, match=r"test_faulty_nodes\.py is not a DICOM file"):
            send_files(node, [__file__])


def test_a_node_that_falls_silent_times_out():
    over = threading.Event()
    store = (evt.EVT_C_STORE, lambda event: int(event.dataset.InstanceNumber > 2 and not over.wait(20)))
    with faulty_node(store, timeout=2) as node:
        with pytest.raises(UserError, match=r"gave no answer in 2 s\. 2 of 8 images arrived"):
            send(node, instances())
        over.set()


@pytest.mark.parametrize(("sent", "last"), [([0, 1, 2, 3, 4], 0xC000), ([0, 1, 2, 3, 4, 4, 4, 4], 0x0000)])
def test_part_of_a_series_is_not_opened_even_if_copies_make_up_the_count(sent, last):
    series = instances()

    def some(_event):
        yield 8
        yield from ((0xFF00, series[index]) for index in sent)
        yield last, None

    with (
        faulty_node((evt.EVT_C_GET, some)) as node,
        pytest.raises(UserError, match="5 of 8 images arrived, so the series was not"),
    ):
        open_series(node, series)


def test_while_it_listens_it_takes_only_what_it_asked_for_and_a_slow_move_is_no_silence():
    series = instances(4)
    statuses = []

    def move(_event):
        association = AE("FAULTY").associate("127.0.0.1", node.own_port, [build_context(uid.MRImageStorage)], "MRIGUI")
        for instance in [*instances(1, PatientName="Someone^Else"), *series]:
            time.sleep(0.5)
            statuses.append(association.send_c_store(instance).Status)
        association.release()
        yield "127.0.0.1", node.own_port
        yield 0

    with faulty_node((evt.EVT_C_MOVE, move), protocol="c-move", timeout=2) as node:
        [case] = open_series(node, series, images=4).cases
    assert statuses == [0x0124, 0, 0, 0, 0]
    assert [scan.shape for scan in case.volumes] == [(10, 12, 4)]


def test_a_search_that_the_node_cuts_short_says_so_and_priors_are_not_taken_for_none():
    def two_of_many(_event):
        yield from ((0xFF00, item(StudyInstanceUID=f"1.{number}", PatientID="P")) for number in (1, 2))
        yield 0xA700, None

    with faulty_node((evt.EVT_C_FIND, two_of_many)) as node:
        found = search(node, Query(accession="A"))
        priors = priors_of(node, RemoteStudy("1.3", Patient("P"), date="2024-02-29"))
    assert (len(found.studies), found.caution) == (2, f"The list may be incomplete: {node} refused with status A700.")
    assert priors.caution.startswith("Priors cannot be looked for")


@pytest.mark.parametrize("heeds_offset", [True, False])
def test_a_web_node_with_short_pages_is_read_to_its_end_or_said_to_have_more(heeds_offset):
    studies = [item(StudyInstanceUID=f"1.{number}").to_json_dict() for number in range(25)]
    studies[0]["00201208"] = {"vr": "IS", "Value": ["many"]}

    def answer(request):
        query = parse_qs(urlsplit(request.path).query)
        if "limit" in query:
            return 400, {}, b""
        offset = int(query["offset"][0]) * heeds_offset
        more = {"Warning": "299 web: There are additional results that can be requested"} if offset < 15 else {}
        return 200, JSON | more, json.dumps(studies[offset : offset + 10]).encode()

    with web_node(answer) as node:
        found = search(node, Query(accession="A"))
    caution = "" if heeds_offset else f"The list may be incomplete: {node} gives only its first 10 answers."
    assert (len(found.studies), found.caution) == (25 if heeds_offset else 10, caution)


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_a_web_answer_that_ends_inside_its_last_image_opens_nothing():
    series = instances(2)
    body = b""
    for instance in series:
        content = BytesIO()
        instance.save_as(content)
        body += b"\r\n--edge\r\nContent-Type: application/dicom\r\n\r\n" + content.getvalue()
    headers = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=edge'}
    with web_node(lambda _: (200, headers, body + b"\r\n--edge--")) as node:
        assert open_series(node, series, images=2).cases[0].volumes[0].shape == (10, 12, 2)
    with web_node(lambda _: (200, headers, body[:-missing])) as node:
        for missing in range(1, len(content.getvalue()), 41):  # noqa: B007 (the node reads it)
            with pytest.raises(UserError):
                open_series(node, series, images=2)


def test_only_a_receipt_counts_as_sent_and_a_page_to_log_in_on_is_no_empty_list():
    series = instances(1)
    receipt = item(ReferencedSOPSequence=[item(ReferencedSOPInstanceUID=series[0].SOPInstanceUID)])
    with web_node(lambda _: (200, JSON, receipt.to_json().encode())) as node:
        send(node, series)
    with web_node(lambda _: (200, {"Content-Type": "text/html"}, b"<h1>Log in</h1>")) as node:
        with pytest.raises(UserError, match=r"gave no receipt\. 0 of 1 images arrived"):
            send(node, series)
        with pytest.raises(UserError, match="does not answer in DICOMweb"):
            search(node, Query("Doe"))


def test_a_token_goes_to_its_node_alone_and_into_no_log(monkeypatch, caplog):
    heard = []
    overheard = []
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MRIGUI_TOKEN_WEB", "hush")
    with web_node(lambda request: overheard.append(request.path) or (204, {}, b"")) as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")

        def redirect(request):
            heard.append(request.headers["Authorization"])
            return 307, {"Location": other.url}, b""

        with web_node(redirect) as node:
            for each in (node, node.model_copy(update={"user": "ann"})):
                with pytest.raises(UserError, match="redirects to another address"):
                    search(each, Query("Doe"))
    assert (heard, overheard) == (["Bearer hush", "Basic YW5uOmh1c2g="], [])
    assert "hush" not in caplog.text
    assert "Doe" not in caplog.text


def test_a_token_leaves_this_machine_unencrypted_only_if_that_was_allowed(monkeypatch):
    heard = []
    monkeypatch.setattr("mrigui.clinic.archive.node.Node.is_on_this_machine", False)
    with web_node(lambda request: heard.append(request.headers["Authorization"]) or (204, {}, b"")) as node:
        echo(node)
        Secret.TOKEN.keep(node, "hush")
        with pytest.raises(UserError, match=r"Nothing was sent .* others on the network could read its token"):
            echo(node)
        echo(node.model_copy(update={"allow_unencrypted_token": True}))
    assert heard == [None, "Bearer hush"]
