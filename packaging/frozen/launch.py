"""The frozen app's entry point."""

import os
import sys
from pathlib import Path

from mrigui.cli import main

if sys.stdout is None:  # a Windows program with no console
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
# The frozen app has no `python -m`, so it starts itself with this flag to read some formats in a process of its own.
if sys.argv[1:] == ["--read-for-parent"]:
    from mrigui.scans.formats.raw.isolation import serve

    serve()
else:
    main()
