"""A visit: one examination of a patient, which DICOM calls a study and BIDS a session."""

from dataclasses import dataclass, field


@dataclass(frozen=True, order=True)
class Visit:
    """What tells one examination from another. It is false where the files say nothing of that."""

    date: str = field(default="", repr=False)
    """The date, as YYYY-MM-DD."""
    session: str = field(default="", repr=False)
    """The session in a BIDS file name or folder, such as `ses-02`."""
    uid: str = field(default="", repr=False)
    """DICOM's StudyInstanceUID."""

    def __bool__(self) -> bool:
        return bool(self.date or self.session or self.uid)

    @property
    def title(self) -> str:
        """What the visit is called on screen and in messages."""
        return self.date or self.session or "date unknown"
