"""Opening a study from a node. A series opens whole or not at all, since a part could pass for a shorter scan."""

import shutil
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mrigui.clinic.archive.connecting import with_link
from mrigui.clinic.archive.links.encodings import is_image
from mrigui.clinic.archive.links.inbox import Inbox
from mrigui.clinic.archive.links.link import Link, Refusal
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.searching import list_series
from mrigui.clinic.archive.studies import RemoteSeries, RemoteStudy, text_in
from mrigui.errors import UserError
from mrigui.files import file_safe, scratch_folder
from mrigui.scans.opening import Opened, Progress, open_scans

_turn = threading.Lock()
"""Held by the one retrieval that runs. Two could not listen on one port."""


def open_study(
    node: Node,
    study: RemoteStudy,
    chosen: Sequence[RemoteSeries] = (),
    progress: Progress = lambda _: None,
    open_already: Collection[str] = (),
) -> Opened:
    """Retrieve a study, or only the `chosen` series of it, and read it. No copy stays on this machine.

    A series that the node does not send whole is left out, as one of the problems. If the connection breaks, nothing is
    opened. Series whose UIDs are in `open_already` are passed over.
    """
    with scratch_folder() as scratch:
        folder = scratch / file_safe(study.title)
        folder.mkdir()

        def fetch(link: Link) -> list[str]:
            listed = [series for series in chosen or list_series(link, study) if series.may_open]
            wanted = [series for series in listed if series.uid not in open_already]
            if listed and not wanted:
                raise UserError(f"What was chosen of {study.title} is open already.")
            return _fetch_each(link, wanted, folder)

        with _in_turn(progress):
            problems = with_link(node, fetch, progress)
        if not any(folder.glob("*/*")):
            raise UserError(problems[0] if problems else f"{node} has no images in {study.title}.")
        try:
            opened = open_scans([folder], progress)
        except UserError as error:
            raise UserError(" ".join([*problems[:1], _without_scratch(str(error), folder, study)])) from error
    return Opened(opened.cases, problems + [_without_scratch(problem, folder, study) for problem in opened.problems])


def fetch_files(
    node: Node, study_uid: str, series_uids: Collection[str], folder: Path, progress: Progress = lambda _: None
) -> list[str]:
    """Retrieve some series of a study into a folder. Returns a sentence for each one that was left out."""

    def fetch(link: Link) -> list[str]:
        wanted = [series for series in list_series(link, RemoteStudy(study_uid)) if series.uid in series_uids]
        missing = len(set(series_uids)) - len(wanted)
        unknown = [f"{node} does not have {missing} of the series."] if missing else []
        return unknown + _fetch_each(link, wanted, folder)

    with _in_turn(progress):
        return with_link(node, fetch, progress)


@contextmanager
def _in_turn(progress: Progress) -> Iterator[None]:
    while not _turn.acquire(timeout=0.1):
        progress("Waiting for another retrieval")
    try:
        yield
    finally:
        _turn.release()


def _without_scratch(sentence: str, folder: Path, study: RemoteStudy) -> str:
    """A sentence with the study's title in place of its temporary folder, which means nothing to the user."""
    return sentence.replace(str(folder), study.title)


def _fetch_each(link: Link, wanted: Sequence[RemoteSeries], folder: Path) -> list[str]:
    """Retrieve each series into a folder of its own. Returns a sentence for each one that was left out."""
    problems = []
    for place, series in enumerate(wanted, 1):
        report = partial(_report, link, f"Retrieving series {place} of {len(wanted)}")
        inbox = Inbox(series, folder / file_safe(f"{place} {series.description}"), report)
        report(inbox)
        inbox.folder.mkdir()
        try:
            _fetch_whole(link, inbox)
        except Refusal as refusal:
            shutil.rmtree(inbox.folder)
            problems.append(f"{refusal} {_arrivals(inbox)}, so the series was not opened.")
        except UserError as error:
            raise UserError(f"{error} {_arrivals(inbox)}, so nothing was opened.") from error
    return problems


def _report(link: Link, stage: str, inbox: Inbox) -> None:
    count = len(inbox.arrived)
    link.call.say(f"{stage}: image {count} of {inbox.expected}" if count <= inbox.expected > 0 else stage)


def _arrivals(inbox: Inbox) -> str:
    return f"In {inbox.series.title}, {len(inbox.arrived)} of {inbox.expected or 'its'} images arrived"


def _fetch_whole(link: Link, inbox: Inbox) -> None:
    """Retrieve a series. Raises `Refusal` unless all of its images arrive."""
    refusal = _try_to_fetch(link, inbox)
    if not refusal and len(inbox.arrived) >= max(inbox.expected, 1):
        return
    # Some nodes give up on a whole series at one object that cannot be sent, so its images are asked for one by one.
    shortfall = refusal or Refusal(f"{link.node} sent too few.")
    for uid in _missing_images(link, inbox, shortfall):
        _try_to_fetch(link, inbox, uid)
        if uid not in inbox.arrived:
            raise shortfall


def _try_to_fetch(link: Link, inbox: Inbox, only: str = "") -> Refusal | None:
    """Retrieve as `Link.fetch` does, and give the node's refusal if there was one."""
    refusal = None
    try:
        link.fetch(inbox, only)
    except Refusal as error:
        refusal = error
    if inbox.failure:
        raise inbox.failure
    return refusal


def _missing_images(link: Link, inbox: Inbox, shortfall: Refusal) -> list[str]:
    """The UIDs of the missing objects that may be images. Raises `shortfall` if the node cannot list them all."""
    try:
        answers = list(link.find("IMAGE", inbox.series.keys, ["SOPInstanceUID", "SOPClassUID"]))
    except Refusal:
        raise shortfall from None
    classes = {text_in(answer, "SOPInstanceUID"): text_in(answer, "SOPClassUID") for answer in answers}
    missing = {uid: sop_class for uid, sop_class in classes.items() if uid not in inbox.arrived}
    if len(classes) < inbox.expected or not missing or "" in missing:
        raise shortfall
    # A vendor's own class may be that of images, and must not be taken in part.
    begun = set(inbox.arrived.values())
    return [uid for uid, sop_class in missing.items() if not sop_class or is_image(sop_class) or sop_class in begun]
