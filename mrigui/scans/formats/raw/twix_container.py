"""The container of a Siemens `.dat` file: its measurements, each with a protocol and blocks of samples.

Up to software VB, a file is one measurement. From VD on, a table lists several, and the last is the scan itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from twixtools.mdb import Mdb
from twixtools.twixprot import parse_twix_hdr

from mrigui.errors import UserError

Block = Any
"""A twixtools `Mdb`: one readout's header, and the way to its samples."""


@dataclass(frozen=True)
class Measurement:
    """One measurement in an open file."""

    file: BinaryIO
    start: int
    """Where it starts in the file. Only the old container has one at 0."""

    def protocol(self) -> dict[str, Any]:
        """The sections of its header by name, such as `MeasYaps`, each parsed and also as text under `<name>_raw`."""
        self.file.seek(self.start)
        sections: dict[str, Any] = parse_twix_hdr(self.file)
        return sections

    def blocks(self, source: object) -> Iterator[Block]:
        """Its readouts. Raises `UserError` if they end before the mark that a scanner puts after the last.

        twixtools' own loop repeats a line for all that is missing from a file that was cut off.
        """
        size = self.file.seek(0, 2)
        self.file.seek(self.start)
        place = self.start + int.from_bytes(self.file.read(4), "little")
        while place < size:
            self.file.seek(place)
            block = Mdb(self.file, version_is_ve=self.start > 0)
            if block.is_flag_set("ACQEND"):
                return
            has_samples = block.is_flag_set("SYNCDATA") or block.mdh.UsedChannels
            if not (has_samples and block.dma_len):
                break
            place += int(block.dma_len)
            if not block.is_flag_set("SYNCDATA"):  # those hold physiological signals
                block.channel_hdr = None  # not needed, and larger than all else that is kept
                yield block
        raise UserError(f"{source} is damaged or cut off: its lines end before the scan does.")
