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
