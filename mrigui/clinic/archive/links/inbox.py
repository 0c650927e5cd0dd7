"""Where the objects of one series land as they arrive."""

import threading
from collections.abc import Callable
from pathlib import Path

from pydicom import Dataset

from mrigui.clinic.archive.studies import RemoteSeries, text_in
from mrigui.errors import UserError
from mrigui.files import scratch_refusal


class Inbox:
    """Writes the objects of one series into a folder, and takes no others. Any thread may bring them."""

    def __init__(self, series: RemoteSeries, folder: Path, on_arrival: Callable[["Inbox"], None]) -> None:
        self.series = series
        self.folder = folder
        self.expected = series.images or 0
        """How many objects the node says that the series has, or 0 if it has not said."""
        self.arrived: dict[str, str] = {}
        """The class of each object, by the object's UID. So one that is sent twice cannot hide one that is missing."""
        self.failure: UserError | None = None
        """Why an object could not be written."""
        self._on_arrival = on_arrival
        self._lock = threading.Lock()

    def expect(self, count: int) -> None:
        """Note a count of objects that the node gave. The highest one holds."""
        self.expected = max(self.expected, count)

    def is_for(self, header: Dataset) -> bool:
        """Whether an object is of the series that was asked for."""
        return all(text_in(header, keyword) == uid for keyword, uid in self.series.keys.items())

    def take(self, header: Dataset, content: bytes) -> None:
        """Write an object's file. The folder is never made here, so nothing is left once the caller has removed it."""
        uid = text_in(header, "SOPInstanceUID")
        with self._lock:
            number = list(self.arrived).index(uid) if uid in self.arrived else len(self.arrived)
            try:
                (self.folder / f"{number:06}.dcm").write_bytes(content)
            except OSError as error:
                self.failure = scratch_refusal(error)
                raise self.failure from error
            self.arrived[uid] = text_in(header, "SOPClassUID")
        self._on_arrival(self)
