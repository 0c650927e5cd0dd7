"""The one error type for what the user can mend, and telling the system's refusals from bugs."""

import errno
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_CAUSE = 200
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_REFUSALS = {
    *_NO_ROOM,
    *(errno.EACCES, errno.EPERM, errno.EROFS),  # locked
    *(errno.EIO, errno.ESTALE, errno.ENOTCONN),  # a failing disk, or a share that went away
    *(errno.ENAMETOOLONG, errno.ELOOP),  # a path that cannot be followed
    *(errno.EMFILE, errno.ENFILE),  # too many open files
}
_NO_MEMORY_WORDS = (
    "out of memory",  # torch on a GPU
    "can't allocate memory",  # torch on the CPU
    "not enough memory",  # the same on Windows
    "std::bad_alloc",  # any library in C++
    "Failed to allocate memory",  # ITK
    "can't start new thread",  # Python, with no room for a stack
    "failed to map segment",  # the loader, with no room for a library
    "cannot map zero-fill pages",
)


class UserError(Exception):
    """A fault that the user can mend. Any other exception is a bug.

    Its message is one sentence that names the file or setting, and the cause.
    """

    details: tuple[str, ...] = ()
    """Further lines to show. A fault in the user's own code has its traceback here."""

    def __str__(self) -> str:
        """The message on one line, though text that it quotes from a file may have line breaks."""
        return " ".join(super().__str__().splitlines())

    def about(self, subject: str) -> "UserError":
        """This error, with the name of what it befell in front."""
        error = UserError(f"{subject}: {self}")
        error.details = self.details
        return error


class NotAScan(UserError):
    """A sound file of another kind, with an extension that scans have too. In a folder it is passed over."""


def cause_of(error: BaseException) -> str:
    """Put a library's own message on one short line, to end a sentence with."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    line = " ".join(text.split())
    return line[:_LONGEST_CAUSE].rstrip(".") or type(error).__name__


def log_bug(error: BaseException) -> None:
    """Log where an unexpected error happened. Its message is left out, because it may quote a patient's header."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("mrigui").error("%s\n%s", type(error).__name__, frames)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error says that memory ran out. Most libraries have no type for that, so its text is read too."""
    if isinstance(error, OSError) and error.errno:
        return error.errno == errno.ENOMEM
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":  # torch's, without importing it
        return True
    is_from_library = isinstance(error, RuntimeError | ImportError | OSError)
    return is_from_library and any(words in str(error) for words in _NO_MEMORY_WORDS)


def is_out_of_room(error: BaseException) -> bool:
    """Whether an error says that a disk is full, or that a quota or a limit on a file's size was reached."""
    return isinstance(error, OSError) and error.errno in _NO_ROOM


def refusal_in(error: BaseException, subject: object = None) -> str | None:
    """A sentence for the user if the error is the system saying no, and otherwise None.

    `subject` is what was being worked on, such as a case's path. It is named if the error names no file of its own.
    """
    if is_out_of_memory(error):
        return f"There is not enough free memory for {subject or 'this'}."
    if not (isinstance(error, OSError) and error.errno in _REFUSALS):
        return None
    if error.filename:
        return f"{error.filename} could not be used: {cause_of(error)}."
    return f"The work on {subject or 'this'} could not be finished: {cause_of(error)}."


@contextmanager
def system_refusals(subject: object = None) -> Iterator[None]:
    """Turn a locked folder, a full disk or too little memory into a `UserError`, and let any bug pass.

    Each front end works inside this, and so does each case of several, so that the others can go on.
    """
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            traceback.clear_frames(error.__traceback__)  # they hold the arrays that filled the memory
        if sentence := refusal_in(error, subject):
            raise UserError(sentence) from error
        raise
