"""The step of `pip install` that compiles the CPU's convolutions. If it fails, mrigui installs without them."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface):  # type: ignore[misc]
    """Compiles the kernels beside their source, and adds them to the wheel."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)
        from mrigui.winograd import building

        if not building.suits_system():
            return
        try:
            library = building.build()
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"mrigui will be slower on a CPU, since its kernels were not compiled: {error}")
            return
        build_data["artifacts"].append(library.relative_to(Path(self.root)).as_posix())
        build_data["pure_python"] = False
        build_data["infer_tag"] = True
