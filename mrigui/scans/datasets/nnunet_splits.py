"""The folds that nnU-Net stores in `splits_final.json`."""

import json
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError

from mrigui.errors import UserError, cause_of
from mrigui.scans.datasets.splitting import Fold

SPLITS_FILE = "splits_final.json"


class _StoredFold(BaseModel):
    train: list[str]
    val: list[str]


class FoldCases(NamedTuple):
    """The names of the cases on the two sides of one fold."""

    training: frozenset[str]
    validation: frozenset[str]


def read_fold(path: Path, fold: Fold) -> FoldCases:
    """Read one fold. Raises `UserError` unless the file has as many folds as are asked for."""
    try:
        folds = TypeAdapter(list[_StoredFold]).validate_python(json.loads(path.read_bytes()))
    except ValidationError as error:
        raise UserError(f"{path} should be a list of folds, each with the names under train and val.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {cause_of(error)}.") from error
    if len(folds) != fold.of:
        raise UserError(f"Setting folds is {fold.of}, and {path} has {len(folds)}.")
    chosen = folds[fold.number - 1]
    return FoldCases(frozenset(chosen.train), frozenset(chosen.val))
