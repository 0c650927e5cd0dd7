"""The one error type for what the user can mend."""


class UserError(Exception):
    """One sentence that names the file or setting and the cause. Any other exception is a bug."""


class NotAScan(UserError):
    """A sound file of another kind, with an extension that scans have too. In a folder it is passed over."""


def cause_of(error: BaseException) -> str:
    """A library's own message on one short line, to end a sentence with."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return " ".join(text.split())[:200].rstrip(".") or type(error).__name__
