import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pynetdicom import AE, evt, sop_class

import mrigui
from mrigui.clinic.archive import pacs
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.sending import send
from mrigui.clinic.export import as_dicom
from tests.helpers import SHARED, needs_real_data, write_series
from tests.orthanc import free_port


def instances(folder, **tags):
    return [pydicom.dcmread(path) for path in write_series(folder, **tags)]


@contextmanager
def faulty_node(event, handler):
    entity = AE("FAULTY")
    entity.add_supported_context(sop_class.MRImageStorage, scu_role=True, scp_role=True)
    entity.add_supported_context(sop_class.StudyRootQueryRetrieveInformationModelGet)
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(event, handler)])
    try:
        yield Node(host="127.0.0.1", port=server.server_address[1], title="FAULTY", timeout=2)
    finally:
        entity.shutdown()


@needs_real_data
def test_a_real_series_is_retrieved_denoised_sent_back_and_found_in_its_study(orthanc):
    [original] = mrigui.open_case(SHARED / "formats/hitachi_shoulder_oblique/input").volumes
    send(orthanc, [pydicom.dcmread(path) for path in original.sources])
    [series] = pacs.search(orthanc, original.patient.id)
    [scan] = pacs.open_series(orthanc, series).cases[0].volumes
    np.testing.assert_array_equal(scan.voxels, original.voxels)
    denoised = mrigui.infer("denoise", scan, sigma=0.03 * scan.voxels.max())["denoised"]
    send(orthanc, as_dicom(denoised, "denoise"))
    [result] = (each for each in pacs.search(orthanc, original.patient.id) if each != series)
    assert (result.study_uid, result.description) == (series.study_uid, "denoised by denoise - research use only")
    [back] = pacs.open_series(orthanc, result).cases[0].volumes
    np.testing.assert_allclose(back.voxels, denoised.voxels, atol=1e-3 * scan.voxels.max())


def test_a_study_is_found_by_name_id_or_accession_number(orthanc, tmp_path):
    send(orthanc, instances(tmp_path, PatientName="Åberg^Siv", PatientID="S77", AccessionNumber="A123"))
    for query in ({"patient": "Åberg, S"}, {"patient": " S77 "}, {"accession": "A123"}):
        [found] = pacs.search(orthanc, **query)
        assert (found.patient, found.images, found.description) == ("Åberg, Siv", "8", "T1 axial")
    assert pacs.search(orthanc, "S77", "A999") == []
    with pytest.raises(mrigui.UserError, match="Give a patient's name"):
        pacs.search(orthanc, "*")
    with pytest.raises(mrigui.UserError, match="0 of 8 images arrived"):
        pacs.open_series(orthanc, replace(found, series_uid="1.2.3"))


def test_a_refusal_and_a_closed_port_are_told_apart(orthanc):
    with pytest.raises(mrigui.UserError, match="refused the connection: check both AE titles"):
        pacs.echo(orthanc.model_copy(update={"title": "OTHER"}))
    with pytest.raises(mrigui.UserError, match="could not be reached"):
        pacs.echo(orthanc.model_copy(update={"port": free_port()}))


def test_a_partial_send_says_what_did_not_arrive(tmp_path):
    with faulty_node(evt.EVT_C_STORE, lambda event: 0xA700 * (event.dataset.InstanceNumber in (3, 4, 5, 8))) as node:
        with pytest.raises(
            mrigui.UserError, match=r"status A700: 4 of 8 images arrived, and it did not confirm 3 to 5, 8\."
        ):
            send(node, instances(tmp_path))
        with pytest.raises(mrigui.UserError, match="does not offer Verification"):
            pacs.echo(node)


def test_a_node_that_falls_silent_times_out(tmp_path):
    over = threading.Event()
    with faulty_node(
        evt.EVT_C_STORE, lambda event: int(event.dataset.InstanceNumber > 2 and not over.wait(20))
    ) as node:
        with pytest.raises(mrigui.UserError, match="gave no answer in 2 s: 2 of 8 images arrived"):
            send(node, instances(tmp_path))
        over.set()


def test_part_of_a_series_is_not_opened(tmp_path):
    def some(_event):
        yield 8
        yield from ((0xFF00, each) for each in instances(tmp_path)[:5])
        yield 0xC000, None

    with (
        faulty_node(evt.EVT_C_GET, some) as node,
        pytest.raises(mrigui.UserError, match="5 of 8 images arrived, so the series was not"),
    ):
        pacs.open_series(node, pacs.RemoteSeries(*[""] * 4, "1.2", *[""] * 4, "1.3"))
