"""What a model file says about itself. Reading that needs no torch, and runs no code from the file."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import safetensors
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError
from safetensors import SafetensorError, safe_open

from mrigui.engine import own_code
from mrigui.errors import UserError, cause_of
from mrigui.files import check_version

FORMAT_VERSION = 1
MEMBERS_VERSION = 2
"""That of a file that lists `members`, which an earlier mrigui would take for damaged."""
SUFFIX = ".safetensors"
METADATA_KEY = "mrigui"
# The keys of a blueprint's `network` that name a network in the user's own code, and give the hash of its file.
OWN_NETWORK = "own"
OWN_NETWORK_HASH = "own_sha256"
_SIZE_BYTES = 8
"""A safetensors file starts with the size of its JSON header, in this many bytes."""


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class Blueprint(_Stored):
    """What a task needs, beside the weights, to build a network and feed it. Each task defines the contents."""

    network: dict[str, Any] = {}
    inputs: dict[str, Any] = {}
    training: dict[str, Any] = {}
    """What was planned for the run, so that it resumes alike on another machine."""
    arrays: dict[str, str] = {}
    """Fixed arrays that are not learnt, such as an atlas, packed as text."""


class Card(_Stored):
    """What a model is for, what it was trained on, how well it did and where it should not be trusted."""

    about: str = ""
    credit: str = ""
    licence: str = ""
    limits: str = ""
    scores: dict[str, float] = {}
    scored_on: str = ""


_Signature = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]


class Seen(_Stored):
    """The signatures of the scans that shaped a model, and any that it was fine-tuned from. They name nobody."""

    training: tuple[_Signature, ...] = ()
    validation: tuple[_Signature, ...] = ()
    """Those on which its best step was chosen."""


class Metadata(_Stored):
    """All that a model file holds beside its weights."""

    format_version: int = FORMAT_VERSION
    task: str
    blueprint: Blueprint = Blueprint()
    members: tuple[Blueprint, ...] = ()
    """The blueprints of an ensemble's models, whose results are averaged. `blueprint` is then the first of them."""
    card: Card = Card()
    run_id: str = ""
    step: int = 0
    seen: Seen = Seen()
    weights_sha256: str = ""


@dataclass(frozen=True)
class Model:
    """A model file or, with no path, a method that needs no training."""

    name: str
    metadata: Metadata
    path: Path | None = None
    source: str = "method"
    """Where it comes from: bundled, trained, file or method."""
    content: bytes | None = field(default=None, repr=False, compare=False)
    """The file's bytes, once `loaded` has read them."""

    def file_content(self) -> bytes:
        """The bytes of its file: those that were loaded, else those that are there now."""
        assert self.path is not None
        if self.content is not None:
            return self.content
        with _model_errors(self.path):
            return self.path.read_bytes()

    def facts(self) -> dict[str, Any]:
        """What a script is told of it, as plain values."""
        described = self.metadata.model_dump(include={"task", "blueprint", "card"}, exclude={"blueprint": {"arrays"}})
        return {"name": self.name, "source": self.source, "path": str(self.path) if self.path else None, **described}

    def sha256(self) -> str | None:
        """The hash of its file, or None for a method."""
        return hashlib.sha256(self.file_content()).hexdigest() if self.path else None


def changed_code_warning(blueprint: Blueprint) -> str:
    """A warning if a model's network comes from a file that has changed since its training. Otherwise it is empty."""
    try:
        reference = own_code.Reference.parse(str(blueprint.network.get(OWN_NETWORK, "")))
    except ValueError:
        return ""
    if own_code.sha256_of(reference) in ("", blueprint.network.get(OWN_NETWORK_HASH)):
        return ""
    return f"{reference.source} has changed since this model began training, so {reference.name} may compute otherwise."


def read_model(path: Path, source: str = "file") -> Model:
    """Read what a model file says about itself, and leave its weights on disk."""
    with _model_errors(path):
        with safe_open(path, "numpy") as file:
            header_metadata = file.metadata()
        return Model(path.stem, _described_by(header_metadata, path), path, source)


def loaded(model: Model) -> Model:
    """The model as its file is now, held in memory. A method, or a model that is held already, is returned as it is.

    Training replaces a model's file while it stays listed. Whatever uses a listed model calls this once, so that
    description, weights and hash are of one version.
    """
    if not model.path or model.content is not None:
        return model
    content = model.file_content()
    with _model_errors(model.path):
        safetensors.deserialize(content)  # checks the layout that the next lines rely on
        header_size = int.from_bytes(content[:_SIZE_BYTES], "little")
        header = json.loads(content[_SIZE_BYTES : _SIZE_BYTES + header_size])
        metadata = _described_by(header.get("__metadata__"), model.path)
    if metadata.task != model.metadata.task:
        raise UserError(f"{model.path} now holds a model for another task, {metadata.task}: choose it again.")
    return replace(model, metadata=metadata, content=content)


def _described_by(header_metadata: Mapping[str, str] | None, path: Path) -> Metadata:
    """Parse the description in a safetensors header."""
    text = (header_metadata or {}).get(METADATA_KEY)
    if text is None:
        raise UserError(f"{path} holds weights, but is not an mrigui model: it does not name its task or network.")
    fields = json.loads(text)
    check_version(fields["format_version"], MEMBERS_VERSION, path)
    return Metadata.model_validate(fields)


@contextmanager
def _model_errors(path: Path) -> Iterator[None]:
    """Report a model file that is unreadable or damaged as the user's to mend."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    except SafetensorError as error:
        raise UserError(f"{path} is damaged, cut off or not a model file: {cause_of(error)}.") from error
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is a damaged model file: its description cannot be read.") from error
