"""Unpacking a zip of scans, within limits."""

import zipfile
import zlib
from pathlib import Path, PurePosixPath

from mrigui.errors import UserError, cause_of
from mrigui.scans.formats.limits import MAX_FILES, MAX_UNPACKED_BYTES
from mrigui.scans.formats.names import is_clutter


def unpack(path: Path, folder: Path) -> None:
    """zipfile never reads past a member's declared size, nor writes outside `folder`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not any(map(is_clutter, PurePosixPath(m.filename).parts))]
            if len(members) > MAX_FILES:
                raise UserError(f"{path} holds {len(members):,} files, past the limit of {MAX_FILES:,}.")
            if (size := sum(member.file_size for member in members)) > MAX_UNPACKED_BYTES:
                raise UserError(
                    f"{path} unpacks to {size / 2**30:.1f} GiB, past the limit of {MAX_UNPACKED_BYTES / 2**30:g} GiB."
                )
            if any(member.flag_bits & 1 for member in members):
                raise UserError(f"{path} is protected by a password: unpack it first, and open the folder.")
            archive.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError(f"{path} is cut off, damaged or not a zip: {cause_of(error)}.") from error
    except (OSError, NotImplementedError) as error:
        raise UserError(f"{path} could not be unpacked: {cause_of(error)}.") from error
