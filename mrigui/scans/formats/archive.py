"""Unpacking a zip of scans, within limits."""

import zipfile
import zlib
from pathlib import Path, PurePosixPath

from mrigui.errors import UserError, cause_of, is_out_of_room
from mrigui.files import scratch_refusal
from mrigui.scans.formats.limits import MAX_FILES, MAX_UNPACKED_BYTES
from mrigui.scans.formats.names import is_clutter

_ENCRYPTED_FLAG = 1
_GIB = 2**30


def unpack(path: Path, folder: Path) -> None:
    """Unpack a zip into a scratch folder, without its hidden files.

    zipfile never reads past a member's declared size, nor writes outside `folder`.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not _is_hidden(member)]
            _check_members(members, path)
            archive.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError(f"{path} is cut off, damaged or not a zip: {cause_of(error)}.") from error
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and is_out_of_room(error):
            raise scratch_refusal(error, f"to unpack {path}") from error
        raise UserError(f"{path} could not be unpacked: {cause_of(error)}.") from error


def _is_hidden(member: zipfile.ZipInfo) -> bool:
    return any(is_clutter(part) for part in PurePosixPath(member.filename).parts)


def _check_members(members: list[zipfile.ZipInfo], path: Path) -> None:
    """Raise `UserError` if the members are too many, too large or encrypted."""
    if len(members) > MAX_FILES:
        raise UserError(f"{path} holds {len(members):,} files, past the limit of {MAX_FILES:,}.")
    size = sum(member.file_size for member in members)
    if size > MAX_UNPACKED_BYTES:
        raise UserError(
            f"{path} unpacks to {size / _GIB:.1f} GiB, past the limit of {MAX_UNPACKED_BYTES / _GIB:g} GiB."
        )
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
        raise UserError(f"{path} is protected by a password: unpack it first, and open the folder.")
