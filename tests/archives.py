"""Studies for an archive to hold, and stand-ins for archives and networks that misbehave. All is on loopback."""

import select
import socket
import socketserver
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pydicom
from pydicom.uid import generate_uid
from pynetdicom import AE, sop_class

from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.searching import search
from mrigui.clinic.archive.studies import Query
from tests.helpers import write_series
from tests.orthanc import changed, free_port


def instances(slices=8, **tags):
    """A series of `write_series`, in memory. Unless the tags say otherwise, it has a patient of its own."""
    with tempfile.TemporaryDirectory() as folder:
        paths = write_series(Path(folder), slices, **{"PatientID": generate_uid()[-16:], **tags})
        return [pydicom.dcmread(path) for path in paths]


def beside(series, slices=3, **tags):
    """Another series of the same study."""
    same = {keyword: series[0].get(keyword) for keyword in ("PatientID", "PatientName", "StudyInstanceUID")}
    return instances(slices, **{**same, "number": 2, "SeriesDescription": "T2 axial", **tags})


def without_pixels(series, sop_class, **tags):
    """An object of another class, in the same series unless the tags say otherwise."""
    [other] = beside(series, 1, number=1, SeriesInstanceUID=series[0].SeriesInstanceUID, SeriesDescription="T1 axial")
    del other[0x00280000:]
    other.SOPClassUID = other.file_meta.MediaStorageSOPClassUID = sop_class
    other.update(tags)
    return other


def large(header, index):
    """Makes each slice 128 kB, so that a connection can be cut between known slices."""
    header.set_pixel_data(np.full((256, 256), 100 + index, np.uint16), "MONOCHROME2", 16)


def study_of(node, series):
    [study] = search(node, Query(series[0].PatientID)).studies
    return study


@contextmanager
def _serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def relay(port, most_bytes=2**60, stalls=None, listen_on=0, encryption=None):
    """A port that leads to another, and drops each connection after so many bytes.

    With `stalls`, an event, it sets that and falls silent instead. With `encryption`, it speaks TLS to its clients.
    """

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                encryption.wrap_socket(self.request, server_side=True) if encryption else self.request as near,
                socket.create_connection(("127.0.0.1", port)) as far,
            ):
                self.pass_on({far: near, near: far})

        def pass_on(self, other_end):
            left = most_bytes
            while left:
                source = select.select(list(other_end), [], [])[0][0]
                content = source.recv(min(left, 65536))
                if not content:
                    return
                other_end[source].sendall(content)
                left -= len(content)
            if stalls:
                stalls.set()
                over.wait()

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = True

    over = threading.Event()
    with _serving(Server(("127.0.0.1", listen_on), Relay)) as relayed:
        try:
            yield relayed
        finally:
            over.set()


@contextmanager
def through_relay(node, most_bytes, stalls=None):
    """The node, reached through a `relay`."""
    port = urlsplit(node.url).port if node.is_web else node.port
    with relay(port, most_bytes, stalls) as relayed:
        yield changed(node, port=relayed, url=node.url.replace(str(port), str(relayed)))


@contextmanager
def bringing_images_through_relay(node, most_bytes, stalls=None):
    """The node, with a `relay` on the connection that brings the images. For C-MOVE, that is the one that it makes."""
    if node.protocol != "c-move":
        with through_relay(node, most_bytes, stalls) as relayed:
            yield relayed
        return
    hidden = changed(node, own_port=free_port())
    with relay(hidden.own_port, most_bytes, stalls, node.own_port):
        yield hidden


@contextmanager
def faulty_node(*handlers, **settings):
    """A DICOM node that does what the handlers, pairs of an event and a function, tell it to."""
    entity = AE("FAULTY")
    entity.add_supported_context(sop_class.MRImageStorage, scu_role=True, scp_role=True)
    entity.add_requested_context(sop_class.MRImageStorage)
    for service in ("Find", "Get", "Move"):
        entity.add_supported_context(getattr(sop_class, f"StudyRootQueryRetrieveInformationModel{service}"))
    port = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=list(handlers)).server_address[1]
    try:
        yield Node(name="Faulty", host="127.0.0.1", port=port, title="FAULTY", own_port=free_port(), **settings)
    finally:
        entity.shutdown()


@contextmanager
def web_node(answer, **settings):
    """A DICOMweb node. `answer` takes a request, and gives its status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with _serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as port:
        yield Node(name="Web", protocol="dicomweb", url=f"http://127.0.0.1:{port}/web", **settings)
