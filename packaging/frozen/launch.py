"""The frozen app's entry point."""

import importlib
import os
import sys
from pathlib import Path

from mrigui.cli import main
from mrigui.helper_processes import SERVE_FLAG

if sys.stdout is None:  # a Windows program with no console
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
# The frozen app has no `python -m`, so it starts itself with this flag as a helper process.
if sys.argv[1:2] == [SERVE_FLAG]:
    importlib.import_module(sys.argv[2]).serve()
else:
    main()
