"""The one error type for what the user can mend."""

_LONGEST_CAUSE = 200


class UserError(Exception):
    """A fault that the user can mend. Any other exception is a bug.

    Its message is one sentence that names the file or setting, and the cause.
    """


class NotAScan(UserError):
    """A sound file of another kind, with an extension that scans have too. In a folder it is passed over."""


def cause_of(error: BaseException) -> str:
    """Put a library's own message on one short line, to end a sentence with."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    line = " ".join(text.split())
    return line[:_LONGEST_CAUSE].rstrip(".") or type(error).__name__
