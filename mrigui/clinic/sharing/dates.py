"""Moving a patient's dates, so that the time between their visits and between their frames is all that is left."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from pydicom import Dataset

FIRST_VISIT = datetime(2000, 1, 1, 2)
"""When every patient's first visit begins. The hour leaves room for images that are stamped before their study."""
_PAIRED = ("Study", "Series", "Acquisition", "Content")
"""Each has a field for its date and one for its time."""
_JOINED = ("AcquisitionDateTime", "FrameAcquisitionDateTime", "FrameReferenceDateTime")
_ON_STUDY_DAY = ("ContrastBolusStartTime", "ContrastBolusStopTime")
_DATE = re.compile(r"(\d{4})\.?(\d\d)\.?(\d\d)")
_TIME = re.compile(r"(\d\d):?(\d\d)?:?(\d\d(?:\.\d*)?)?")
_SAME_VISIT = timedelta(days=1)


@dataclass(frozen=True)
class Shift:
    """How the dates and times of one study are moved."""

    start: datetime
    """When its visit really began."""
    new_start: datetime
    is_dated: bool = True
    """A study that states no date is given none. Its times are moved all the same."""

    def moved_fields(self, dataset: Dataset) -> Iterator[tuple[str, str]]:
        """The keyword and the new value of each field at the top of a data set that says when it was scanned."""
        for name in _PAIRED:
            day = _date_in(dataset.get(f"{name}Date"))
            clock = _time_in(dataset.get(f"{name}Time"))
            moved = self._moved(day, clock)
            if day and self.is_dated:
                yield f"{name}Date", f"{moved:%Y%m%d}"
            if clock is not None:
                yield f"{name}Time", _time_text(moved)
        for keyword in _ON_STUDY_DAY:
            clock = _time_in(dataset.get(keyword))
            if clock is not None:
                yield keyword, _time_text(self._moved(None, clock))
        for keyword in _JOINED:
            text = str(dataset.get(keyword) or "")
            if day := _date_in(text):
                moved = self._moved(day, _time_in(text[len("YYYYMMDD") :]))
                yield keyword, f"{moved:%Y%m%d}{_time_text(moved)}"

    def _moved(self, day: date | None, clock: timedelta | None) -> datetime:
        if clock is None:
            return self.new_start
        midnight = datetime.combine(day if day and self.is_dated else self.start.date(), time())
        since_start = midnight + clock - self.start
        # A result may have been made on a day that others know, such as today. That would give the shift away.
        return self.new_start + since_start if abs(since_start) < _SAME_VISIT else self.new_start


class Calendar:
    """One patient's visits, moved so that the first is at `FIRST_VISIT`, and each begins at its hour."""

    def __init__(self, headers: Iterable[Dataset]) -> None:
        self._first_clock: dict[date | None, timedelta] = {}
        for header in headers:
            day = _date_in(header.get("StudyDate"))
            clocks = (_time_in(header.get(f"{name}Time")) for name in _PAIRED)
            clock = next((clock for clock in clocks if clock is not None), timedelta())
            self._first_clock[day] = min(clock, self._first_clock.get(day, clock))
        self._first_day = min(filter(None, self._first_clock), default=FIRST_VISIT.date())

    def shift_for(self, header: Dataset) -> Shift:
        """The shift of the study that one of the headers belongs to."""
        stated_day = _date_in(header.get("StudyDate"))
        day = stated_day or self._first_day
        start = datetime.combine(day, time()) + self._first_clock[stated_day]
        return Shift(start, FIRST_VISIT + (day - self._first_day), is_dated=bool(stated_day))


def _date_in(value: object) -> date | None:
    match = _DATE.match(str(value or "").strip())
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def _time_in(value: object) -> timedelta | None:
    """The time since midnight."""
    match = _TIME.match(str(value or "").strip())
    if not match:
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _time_text(moment: datetime) -> str:
    return f"{moment:%H%M%S.%f}".removesuffix(".000000")
