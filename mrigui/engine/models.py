"""What a model file says about itself. Reading that needs no torch, and runs no code from the file."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open

from mrigui.errors import UserError, cause_of
from mrigui.files import check_version

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
METADATA_KEY = "mrigui"


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class Blueprint(_Stored):
    """What a task needs, beside the weights, to build a network and feed it. Each task defines the contents."""

    network: dict[str, Any] = {}
    inputs: dict[str, Any] = {}
    training: dict[str, Any] = {}
    """What was planned for the run, so that it resumes alike on another machine."""


class Card(_Stored):
    about: str = ""
    credit: str = ""
    licence: str = ""
    limits: str = ""
    scores: dict[str, float] = {}
    scored_on: str = ""


class Metadata(_Stored):
    format_version: int = FORMAT_VERSION
    task: str
    blueprint: Blueprint = Blueprint()
    card: Card = Card()
    run_id: str = ""
    step: int = 0
    weights_sha256: str = ""


@dataclass(frozen=True)
class Model:
    """A model file or, with no path, a method that needs no training."""

    name: str
    metadata: Metadata
    path: Path | None = None
    source: str = "method"
    """bundled, trained, file or method."""

    def sha256(self) -> str | None:
        return hashlib.sha256(self.path.read_bytes()).hexdigest() if self.path else None


def read_model(path: Path, source: str = "file") -> Model:
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
        if text is None:
            raise UserError(f"{path} holds weights, but is not an mrigui model: it does not name its task or network.")
        fields = json.loads(text)
        check_version(fields["format_version"], FORMAT_VERSION, path)
        return Model(path.stem, Metadata.model_validate(fields), path, source)
    except OSError as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    except SafetensorError as error:
        raise UserError(f"{path} is damaged, cut off or not a model file: {cause_of(error)}.") from error
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is a damaged model file: its description cannot be read.") from error
