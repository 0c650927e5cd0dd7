"""Finding studies on a node, their series, and a patient's priors."""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from typing import NamedTuple

from pydicom import Dataset

from mrigui.clinic.archive.connecting import with_link
from mrigui.clinic.archive.links.link import Link, Refusal
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.studies import SERIES_KEYS, STUDY_KEYS, Query, RemoteSeries, RemoteStudy, text_in
from mrigui.errors import UserError
from mrigui.scans.opening import Progress

MOST_STUDIES = 2000
_TYPED_KEYS = ("PatientName", "PatientID", "AccessionNumber")
_LEAST_PLAIN_CHARACTERS = 3


class Matches(NamedTuple):
    """The studies that were found, the latest first."""

    studies: list[RemoteStudy]
    caution: str = ""
    """Why there may be more, if there may."""


def search(node: Node, query: Query, progress: Progress = lambda _: None) -> Matches:
    """The studies that match a query."""
    alternatives = _alternatives(query)
    return with_link(node, lambda link: _studies(link, alternatives), progress)


def series_of(node: Node, study: RemoteStudy, progress: Progress = lambda _: None) -> list[RemoteSeries]:
    """The series of a study, by their numbers."""
    return with_link(node, lambda link: list_series(link, study), progress)


def list_series(link: Link, study: RemoteStudy) -> list[RemoteSeries]:
    """The series of a study, by their numbers, on a link that is open."""
    link.call.say("Listing the series")
    answers = link.find("SERIES", {"StudyInstanceUID": study.uid}, SERIES_KEYS)
    by_uid = {series.uid: series for series in (RemoteSeries.of(study, answer) for answer in answers)}
    return sorted(by_uid.values(), key=lambda series: series.number or 0)


def priors_of(node: Node, study: RemoteStudy, progress: Progress = lambda _: None) -> Matches:
    """The patient's MR studies of earlier days. One with their ID but another name or birth date is only counted."""
    if not (study.patient.id and study.date):
        return Matches([], "Priors cannot be looked for, since the study has no patient ID or no date.")

    def work(link: Link) -> Matches:
        found = _studies(link, [{"PatientID": study.patient.id}])
        if all(other.uid != study.uid for other in found.studies):
            return Matches([], f"Priors cannot be looked for, since {node.name} finds nothing by this patient's ID.")
        # A node may ignore letter case, and takes a * in an ID for a wildcard.
        with_same_id = [other for other in found.studies if other.patient.id == study.patient.id]
        earlier = [other for other in with_same_id if other.date and other.date < study.date and _has_mr(link, other)]
        priors = [other for other in earlier if _is_same_person(study, other)]
        if doubtful := len(earlier) - len(priors):
            others = "1 earlier study has" if doubtful == 1 else f"{doubtful} earlier studies have"
            return Matches(priors, f"{others} this ID with another name, birth date or issuer. {found.caution}".strip())
        return Matches(priors, found.caution)

    return with_link(node, work, progress)


def _alternatives(query: Query) -> list[dict[str, str]]:
    """The fields to match, for each way of reading the query: the patient may be an ID or a name."""
    patient = query.patient.strip()
    accession = query.accession.strip()
    if not ((patient + accession).strip("*?") or query.since):
        raise UserError("Give a patient's name or ID, an accession number or a date.")
    if "\\" in patient + accession:
        raise UserError("A name, an ID or an accession number cannot hold a backslash.")
    if query.since and query.until and query.since > query.until:
        raise UserError("The first date is after the last.")
    dates = [f"{day:%Y%m%d}" if day else "" for day in (query.since, query.until)]
    given = {
        "AccessionNumber": accession,
        "StudyDate": "-".join(dict.fromkeys(dates)),
        "ModalitiesInStudy": "MR" if query.only_mr else "",
    }
    common = {keyword: value for keyword, value in given.items() if value}
    if not patient:
        return [common]
    name = "^".join(part.strip() for part in patient.rstrip("*").split(",")) + "*"
    # Some nodes mind the letter case of names, and most hospitals write them in capitals.
    spellings = dict.fromkeys([name, name.upper(), name.title()])
    return [common | {"PatientID": patient}, *(common | {"PatientName": spelling} for spelling in spellings)]


def _studies(link: Link, alternatives: Sequence[Mapping[str, str]]) -> Matches:
    """The studies that match any of the alternatives."""
    found = _Found(link)
    for matching in alternatives:
        found.add(matching)
    # Nodes differ in how they encode accents and signs, and then find nothing without saying why.
    for matching in [] if found.studies else alternatives:
        if loose := _with_wildcards(matching):
            found.add(loose, must_match=matching)
    if found.refusal and not found.studies:
        raise UserError(f"The search failed: {found.refusal}")
    studies = sorted(found.studies.values(), key=lambda study: study.when, reverse=True)
    if found.is_full:
        return Matches(studies, f"More than {MOST_STUDIES} studies match, and not all are listed: narrow the search.")
    return Matches(studies, f"The list may be incomplete: {found.refusal}" if found.refusal else "")


class _Found:
    """The studies that several queries have found."""

    def __init__(self, link: Link) -> None:
        self.studies: dict[str, RemoteStudy] = {}
        self.is_full = False
        self.refusal: Refusal | None = None
        self._link = link

    def add(self, matching: Mapping[str, str], must_match: Mapping[str, str] | None = None) -> None:
        """Ask the node. Of a loose query's answers, only those are kept that match the strict one, `must_match`."""
        if self.is_full:
            return
        self._link.call.say("Searching")
        try:
            with closing(self._link.find("STUDY", matching, STUDY_KEYS)) as answers:
                for answer in answers:
                    if not must_match or _matches(answer, must_match):
                        self._keep(RemoteStudy.of(answer))
                    if self.is_full:
                        return
        except Refusal as refusal:
            self.refusal = refusal

    def _keep(self, study: RemoteStudy) -> None:
        self.is_full = len(self.studies) == MOST_STUDIES and study.uid not in self.studies
        if not self.is_full:
            self.studies[study.uid] = study
        self._link.call.say(f"Searching: {len(self.studies)} found")


def _with_wildcards(matching: Mapping[str, str]) -> dict[str, str] | None:
    """The query with a * for all but plain letters and digits. None if that changes nothing, or leaves too little."""
    loose = {key: re.sub(r"[^A-Za-z0-9._-]+", "*", matching[key]) for key in _TYPED_KEYS if key in matching}
    is_changed = any(value != matching[key] for key, value in loose.items())
    is_telling = len("".join(loose.values()).replace("*", "")) >= _LEAST_PLAIN_CHARACTERS
    return {**matching, **loose} if is_changed and is_telling else None


def _matches(answer: Dataset, matching: Mapping[str, str]) -> bool:
    """Whether an answer has the name, ID and accession number of a query, in any letter case."""
    patterns = {key: matching[key].casefold().replace("[", "[[]") for key in _TYPED_KEYS if key in matching}
    return all(fnmatchcase(text_in(answer, key).casefold(), pattern) for key, pattern in patterns.items())


def _has_mr(link: Link, study: RemoteStudy) -> bool:
    return "MR" in (study.modalities or [series.modality for series in list_series(link, study)])


def _is_same_person(one: RemoteStudy, other: RemoteStudy) -> bool:
    """Whether the names agree, and also the birth dates and the issuers of the ID where both studies have them."""
    details = [(one.born, other.born), (one.issuer, other.issuer)]
    return one.patient == other.patient and all(first == second for first, second in details if first and second)
