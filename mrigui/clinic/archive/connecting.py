"""Doing one piece of work with a node, in whichever protocol it speaks."""

from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from mrigui.clinic.archive.links.call import Call
from mrigui.clinic.archive.links.link import Link
from mrigui.clinic.archive.node import Node
from mrigui.scans.opening import Progress

Outcome = TypeVar("Outcome")


def with_link(node: Node, work: Callable[[Link], Outcome], progress: Progress) -> Outcome:
    """Give `work` a link to the node, and close that afterwards. `progress` may raise at any moment to give up."""
    call = Call(node)

    def linked() -> Outcome:
        with closing(_link_for(call)) as link:
            return work(link)

    return call.run(linked, progress)


def echo(node: Node, progress: Progress = lambda _: None) -> None:
    """Check that the node answers. Raises `UserError` with the reason if it does not."""
    with_link(node, lambda link: link.echo(), progress)


def _link_for(call: Call) -> Link:
    # Each library is slow to import, and most sites need only one.
    if call.node.is_web:
        from mrigui.clinic.archive.links.web import WebLink

        return WebLink(call)
    from mrigui.clinic.archive.links.dimse import DimseLink

    return DimseLink(call)
