"""Deep learning on MRI. The names in `__all__` are the public Python API; all else may change."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mrigui.api import Case, UserError, Volume, evaluate, infer, models, open_case, save, train

__version__ = "0.1.0"
__all__ = ["Case", "UserError", "Volume", "evaluate", "infer", "models", "open_case", "save", "train"]


def __getattr__(name: str) -> object:
    """Import the API on first use, so that `mrigui --help` and the set-up script need none of its dependencies."""
    if name in __all__:
        return getattr(importlib.import_module("mrigui.api"), name)
    raise AttributeError(f"module 'mrigui' has no attribute {name!r}")
