"""DICOMweb: QIDO-RS, WADO-RS and STOW-RS, through dicomweb-client."""

import ssl
import struct
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import ParseError

import pydicom
import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.errors import InvalidDicomError
from pydicom.uid import ExplicitVRLittleEndian
from urllib3.exceptions import NewConnectionError

from mrigui.clinic.archive.links import tls
from mrigui.clinic.archive.links.call import Call
from mrigui.clinic.archive.links.encodings import is_image, is_readable
from mrigui.clinic.archive.links.inbox import Inbox
from mrigui.clinic.archive.links.link import Level, Link, ObjectKind, Refusal
from mrigui.clinic.archive.links.web_session import session_for
from mrigui.clinic.archive.secrets import Secret
from mrigui.errors import UserError

_PAGE = 2500
"""How many answers are asked for at once. Paging is a last resort, since some nodes lose answers between pages."""
_AS_STORED = "*"
_UNDEFINED_LENGTH = 0xFFFFFFFF
_PIXEL_GROUP = 0x7FE0
_UID_KEYS = {"STUDY": "0020000D", "SERIES": "0020000E", "IMAGE": "00080018"}
_NOT_DICOM = (ValueError, TypeError, KeyError, AttributeError, IndexError, EOFError, InvalidDicomError, ParseError)
"""What the libraries raise for an answer that is not DICOMweb, such as a page to log in on."""


class WebLink(Link):
    """A DICOMweb node."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._session = session_for(self.node)
        self._client = DICOMwebClient(self.node.url, self._session, permissive_uid=True, timeout=self.node.timeout)
        self._client.set_http_retry_params(retry=False)
        self._session.hooks["response"].append(self._note_answer)
        self._page_size: int | None = _PAGE
        self._has_answered = False
        self._has_more = False
        """Whether the last answer said that it left matches out."""

    def echo(self) -> None:
        """DICOMweb has no echo, so this searches for a study that cannot exist."""
        list(self.find("STUDY", {"StudyInstanceUID": "2.25.0"}, []))

    def find(self, level: Level, matching: Mapping[str, str], wanted: Sequence[str]) -> Generator[Dataset, None, None]:
        seen: set[str] = set()
        offset = 0
        has_more = False
        # A node may give fewer than were asked for without a word, so only a page with nothing new is surely the last.
        while True:
            with self._explaining():
                page = self._page(level, matching, wanted, offset)
                answers = {str(entry[_UID_KEYS[level]]): _answer(entry, wanted) for entry in page}
            if not answers.keys() - seen:
                break
            has_more = self._has_more
            yield from (answer for uid, answer in answers.items() if uid not in seen)
            seen.update(answers)
            offset += len(page)
        if has_more:
            raise Refusal(f"{self.node} gives only its first {len(seen)} answers.")

    def fetch(self, inbox: Inbox, only: str = "") -> None:
        if not inbox.expected:
            inbox.expect(len(list(self.find("IMAGE", inbox.series.keys, []))))
        try:
            is_done = self._fetch_in(_AS_STORED, inbox, only)
        except Refusal:
            is_done = False
        if not (is_done or self._fetch_in(ExplicitVRLittleEndian, inbox, only)):
            raise Refusal(f"{self.node} sends it in a compression that mrigui cannot read.")

    def store(self, instance: Dataset, kinds: Collection[ObjectKind]) -> None:
        as_file = pydicom.dcmread(BytesIO(_encoded(instance)))  # the library writes no preamble of its own
        with self._explaining():
            receipt = self._client.store_instances([as_file])
        confirmed = [each.get("ReferencedSOPInstanceUID") for each in receipt.get("ReferencedSOPSequence") or []]
        if instance.SOPInstanceUID not in confirmed:
            raise Refusal(f"{self.node} gave no receipt.")

    def close(self) -> None:
        self._session.close()

    def _note_answer(self, response: requests.Response, **_: object) -> None:
        self._has_answered = True
        self._has_more = "additional results" in response.headers.get("Warning", "")

    def _page(self, level: Level, matching: Mapping[str, str], wanted: Sequence[str], offset: int) -> list[Any]:
        """One page of answers. A node that refuses so long a page is left to choose the length."""
        try:
            return self._search(level, matching, limit=self._page_size, offset=offset, fields=wanted)
        except requests.HTTPError as error:
            if not (self._page_size and _status_of(error) == HTTPStatus.BAD_REQUEST):
                raise
        self._page_size = None
        return self._page(level, matching, wanted, offset)

    def _search(self, level: Level, matching: Mapping[str, str], **options: Any) -> list[Any]:
        if level == "STUDY":
            return self._client.search_for_studies(search_filters=dict(matching), **options)
        if level == "SERIES":
            return self._client.search_for_series(matching["StudyInstanceUID"], **options)
        return self._client.search_for_instances(matching["StudyInstanceUID"], matching["SeriesInstanceUID"], **options)

    def _fetch_in(self, syntax: str, inbox: Inbox, only: str) -> bool:
        """Retrieve in one transfer syntax. It stops, and returns False, at an object that cannot be read."""
        series = inbox.series
        accepted = (("application/dicom", syntax),)
        with self._explaining():
            if only:
                instances = iter([self._client.retrieve_instance(series.study_uid, series.uid, only, accepted)])
            else:
                instances = self._client.iter_series(series.study_uid, series.uid, accepted)
            for instance in instances:
                if _is_cut_off(instance):
                    raise self.call.lost()
                if not is_readable(instance.SOPClassUID, instance.file_meta.TransferSyntaxUID):
                    return False
                if inbox.is_for(instance):
                    inbox.take(instance, _encoded(instance))
        return True

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Put what goes wrong in a request into plain words. The libraries' own words quote the URL, with its query."""
        self.call.check()
        try:
            yield
        except requests.HTTPError as error:
            raise self._refusal(_status_of(error)) from None
        except requests.TooManyRedirects:
            raise UserError(f"{self.node} redirects to another address: check the URL.") from None
        except _NOT_DICOM:
            raise UserError(f"{self.node} does not answer in DICOMweb: check the URL.") from None
        except requests.RequestException as error:
            raise self._breakdown(error) from None
        except (OSError, struct.error):  # pydicom's, for an object that ends inside its header
            raise self.call.lost() from None

    def _refusal(self, status: int) -> UserError:
        node = self.node
        if status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return Refusal(f"{node} refused with HTTP status {status}.")
        if Secret.TOKEN.of(node):
            return UserError(f"{node} refused the token (HTTP status {status}): it may have expired.")
        variable = Secret.TOKEN.variable(node)
        return UserError(f"{node} asks for a token: give one in its settings, or in the environment as {variable}.")

    def _breakdown(self, error: requests.RequestException) -> UserError:
        causes = list(_causes_of(error))
        if isinstance(error, requests.ConnectTimeout | requests.exceptions.ProxyError) or any(
            isinstance(cause, NewConnectionError) for cause in causes
        ):
            return UserError(f"{self.node} could not be reached: check the URL, and any proxy.")
        for cause in causes:
            if isinstance(cause, ssl.SSLError):
                return tls.explained(self.node, cause)
        if any(isinstance(cause, TimeoutError) for cause in causes):
            return self.call.lost(timed_out=True)
        return self.call.lost(advice=tls.ADVICE if self.node.is_encrypted and not self._has_answered else "")


def _status_of(error: requests.HTTPError) -> int:
    assert error.response is not None
    return error.response.status_code


def _causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and each one that led to it."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _answer(entry: Mapping[str, Any], wanted: Sequence[str]) -> Dataset:
    """The wanted fields of one answer in JSON. A field that breaks the standard is left out, and spoils no other."""
    answer = Dataset()
    for key in (f"{tag_for_keyword(keyword):08X}" for keyword in wanted):
        try:
            answer.update(Dataset.from_json({key: entry[key]}))
        except _NOT_DICOM:
            continue
    return answer


def _is_cut_off(instance: Dataset) -> bool:
    """Whether an image ends before its pixels, or any object inside a field. Writing it again would hide the latter."""
    last_tag = max(instance.keys())
    if is_image(instance.SOPClassUID) and last_tag.group < _PIXEL_GROUP:
        return True
    last = instance.get_item(last_tag)
    return isinstance(last, RawDataElement) and last.length not in (len(last.value or b""), _UNDEFINED_LENGTH)


def _encoded(instance: Dataset) -> bytes:
    content = BytesIO()
    instance.save_as(content, enforce_file_format=True)
    return content.getvalue()
