"""A visit: one examination of a patient, which DICOM calls a study and BIDS a session."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import total_ordering

_STAGES = (r"pre.*|base.*|bl|initial|before|prior|test", r"post.*|follow.*|fu.*|after|retest|rescan")
"""The words by which sessions are named first and later visits."""


@total_ordering
@dataclass(frozen=True)
class Visit:
    """What tells one examination from another. It is false where the files say nothing of that.

    Visits sort by date, and then by session: `ses-2` before `ses-10`, and `ses-pre` before `ses-post`.
    """

    date: str = field(default="", repr=False)
    """The date, as YYYY-MM-DD."""
    session: str = field(default="", repr=False)
    """The session in a BIDS file name or folder, such as `ses-02`."""
    uid: str = field(default="", repr=False)
    """DICOM's StudyInstanceUID."""

    def __bool__(self) -> bool:
        return bool(self.date or self.session or self.uid)

    def __lt__(self, other: "Visit") -> bool:
        return self._rank < other._rank

    @property
    def _rank(self) -> tuple[str, int, str, str, str]:
        with_padded_numbers = re.sub(r"\d+", lambda number: number[0].zfill(20), self.session)
        return self.date, self._stage, with_padded_numbers, self.session, self.uid

    @property
    def _stage(self) -> int:
        """-1 for a session that is named as a first visit, 1 for one that is named as a later visit, else 0."""
        name = self.session.removeprefix("ses-").lower()
        is_first, is_later = (bool(re.fullmatch(words, name)) for words in _STAGES)
        return is_later - is_first

    def is_surely_before(self, other: "Visit") -> bool:
        """Whether the dates or the sessions' names say so, where sorting may only have gone by the alphabet."""
        if not self < other or bool(self.date) != bool(other.date):
            return False
        if self.date != other.date:
            return True
        is_numbered_alike = re.sub(r"\d+", "0", self.session) == re.sub(r"\d+", "0", other.session)
        return not self.may_be(other) and (self._stage < other._stage or is_numbered_alike)

    def may_be(self, other: "Visit") -> bool:
        """Whether nothing speaks against the two being of one day and one session."""
        other_day = self.date and other.date and self.date != other.date
        other_session = self.session and other.session and self.session != other.session
        return not (other_day or other_session)

    @property
    def key(self) -> str:
        """Stands for it in stored files."""
        return f"{self.date}/{self.session}/{self.uid}"

    @property
    def title(self) -> str:
        """What the visit is called on screen and in messages."""
        return self.date or self.session or "date unknown"


def distinct_visits(visits: Iterable[Visit]) -> list[Visit]:
    """The known visits, the latest first. Studies of one day and one session count as one."""
    distinct: list[Visit] = []
    for visit in sorted(filter(None, visits), reverse=True):
        if not any(visit.may_be(later) for later in distinct):
            distinct.append(visit)
    return distinct
