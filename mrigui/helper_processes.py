"""Starting a second process of this program, which serves the first through its standard input and output.

It is not started by multiprocessing, which would run a user's script again as it starts.
"""

import os
import subprocess
import sys
from pathlib import Path

SERVE_FLAG = "--serve-parent"
"""Makes the self-contained app, which has no Python to call, run `serve` of the module that is named next."""


def start_helper(module: str, pipe_bytes: int = -1, **environment: str) -> subprocess.Popen[bytes]:
    """Start a process that runs the module's `serve`, and finds the same modules as this one."""
    package_parent = Path(__file__).parents[1]
    search_path = [folder for folder in (str(package_parent), *sys.path) if folder]
    is_frozen = getattr(sys, "frozen", False)
    arguments = [SERVE_FLAG, module] if is_frozen else ["-Pc", f"from {module} import serve; serve()"]
    return subprocess.Popen(
        [sys.executable, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(search_path)},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        pipesize=pipe_bytes,
    )
