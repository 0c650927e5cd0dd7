"""The user's own Python code: the files that they have loaded, the plug-ins that they have installed, and its errors.

Code runs only when the user names its file or installs its package. A model file can only refer to it, as
`source:Name`, where the source is a file's name without its folder, or an installed plug-in's name.
"""

import ast
import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from mrigui.errors import UserError, cause_of, is_out_of_memory

ENTRY_POINTS = "mrigui.plugins"
_SUFFIX = ".py"


class Reference(NamedTuple):
    """A class or function in the user's code."""

    source: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Reference":
        """Read `source:Name`. Raises `ValueError` for other text."""
        source, _, name = text.rpartition(":")
        if not source.strip() or not name.strip().isidentifier():
            raise ValueError("it should be a file and a name in it, as in my_net.py:MyNet")
        return cls(source.strip(), name.strip())

    @property
    def is_file(self) -> bool:
        return self.source.lower().endswith(_SUFFIX)

    def without_folder(self) -> "Reference":
        """The form that a model file holds, since a folder's name may name a person."""
        return self._replace(source=Path(self.source).name)

    def __str__(self) -> str:
        return f"{self.source}:{self.name}"


def likely_name(file: Path) -> str:
    """The name that a file is likely to be chosen for: its last public class, or else function. It is not run."""
    try:
        statements = ast.parse(file.read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return ""  # loading the file reports it
    functions = [each.name for each in statements if isinstance(each, ast.FunctionDef)]
    classes = [each.name for each in statements if isinstance(each, ast.ClassDef)]
    return next((name for name in reversed(functions + classes) if not name.startswith("_")), "")


@dataclass(frozen=True)
class _Source:
    module: ModuleType
    file: Path
    sha256: str = ""
    """Of a file that was loaded by its path. An installed plug-in has none."""


_sources: dict[str, _Source] = {}
_code_files: set[str] = set()
"""Every file that has been run, even if it failed."""


def load_file(path: Path) -> ModuleType:
    """Run a Python file, unless it has been run as it is now. It can import the files beside it."""
    path = path.expanduser().resolve()
    if path.suffix.lower() != _SUFFIX:
        raise UserError(f"{path} is not a Python file.")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    sha256 = hashlib.sha256(content).hexdigest()
    known = _sources.get(path.name)
    if known and (known.file, known.sha256) == (path, sha256):
        return known.module
    if not known and (path.stem in sys.modules or path.stem in sys.stdlib_module_names):
        _refuse_other_module(path)
    # A further training process imports the file by its name, and finds it on this path.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = ModuleType(path.stem)
    module.__file__ = str(path)
    sys.modules[path.stem] = module
    _code_files.add(str(path))
    exec(compile(content, path, "exec"), vars(module))  # an import could take a stale .pyc of a file just edited
    _sources[path.name] = _Source(module, path, sha256)
    return module


def _refuse_other_module(path: Path) -> None:
    file = getattr(sys.modules.get(path.stem), "__file__", None)
    if not file or (Path(file).resolve() != path and file not in _code_files):
        raise UserError(f"{path} has the name of another Python module, {path.stem}: rename the file.")


def loaded_files() -> tuple[Path, ...]:
    """The files that the user has loaded, in that order."""
    return tuple(source.file for source in _sources.values() if source.sha256)


def installed_plugins() -> metadata.EntryPoints:
    """The entry points by which installed packages offer a module."""
    return metadata.entry_points(group=ENTRY_POINTS)


def load_plugin(entry_point: metadata.EntryPoint) -> ModuleType:
    """Import an installed package's module."""
    module: ModuleType = entry_point.load()
    file = str(module.__file__)
    _code_files.add(file)
    _sources[entry_point.name] = _Source(module, Path(file))
    return module


def find(reference: Reference) -> Any:
    """The class or function, from code that is loaded already. Raises `UserError` that says what to load."""
    source = _sources.get(reference.without_folder().source)
    if not source and reference.is_file:
        raise UserError(
            f"This needs {reference.name} from the Python file {reference.source}. If you trust that file, load it "
            "with --plugin FILE, with Model > Load Python file, or with mrigui.sdk.load."
        )
    if not source:
        raise UserError(f"This needs {reference.name} from the plug-in {reference.source}, which is not installed.")
    found = getattr(source.module, reference.name, None)
    if not callable(found):
        raise UserError(f"{source.file} has no class or function {reference.name}.")
    return found


def sha256_of(reference: Reference) -> str:
    """The hash of the loaded file that a reference names. It is empty for any other source."""
    source = _sources.get(reference.without_folder().source)
    return source.sha256 if source else ""


def explained(error: BaseException) -> UserError | None:
    """An error that passed through the user's code, as theirs to mend, with its traceback. Any other gives None."""
    from mrigui.engine.control import Cancelled  # it brings NumPy, which `mrigui --help` should not wait for

    if isinstance(error, Cancelled):
        return None
    frames = traceback.extract_tb(error.__traceback__)
    own_frames = [frame for frame in frames if frame.filename in _code_files]
    if isinstance(error, UserError) or is_out_of_memory(error):
        return explained(error.__cause__) if error.__cause__ and not getattr(error, "details", ()) else None
    if isinstance(error, SyntaxError) and error.filename in _code_files:
        place = f"{error.filename}, line {error.lineno}"
        frames = traceback.StackSummary()
    elif own_frames:
        place = f"{own_frames[-1].filename}, line {own_frames[-1].lineno}"
        del frames[: frames.index(own_frames[0])]
    else:
        return None
    theirs = UserError(f"Your code failed in {place}, with {type(error).__name__}: {cause_of(error)}.")
    theirs.details = tuple("".join([*frames.format(), *traceback.format_exception_only(error)]).splitlines())
    return theirs


@contextmanager
def explained_errors() -> Iterator[None]:
    """Raise an error in the user's code as `explained` gives it."""
    try:
        yield
    except Exception as error:
        if theirs := explained(error):
            raise theirs from error
        raise
