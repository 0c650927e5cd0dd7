"""The settings of `relaxometry`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from mrigui.engine.setting_types import FilePath, ScanParameters
from mrigui.engine.settings import Optimiser, Settings, TiledInference, TrainingSettings, setting, with_default
from mrigui.scans.parameter_file import read_corrections
from mrigui.scans.parameters import Correction, typed_corrections
from mrigui.tasks.planar import PlanarWidths

LearnFrom = Literal["auto", "scans", "simulation"]


class Network(PlanarWidths):
    """The shape of the network, which a model stores."""

    architecture: Literal["local", "hierarchy-flow"] = setting(
        "local", "A U-Net, or Hierarchy Flow with the last of the widths.", "Network"
    )
    widths: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = with_default(PlanarWidths, "widths", (24, 48))


class StoredNetwork(Network):
    """What a model says of its network."""

    learns_styles: bool = setting(False, "Whether a Hierarchy Flow was shown other cases as styles in training.")


class CaseSettings(Settings):
    """How a case's scans are read, both in training and in inference."""

    parameters: ScanParameters = setting(
        None,
        "Adds to the headers or corrects them, in ms: `T1w: TR=550 TE=12; T2w: ESP=9 gain=1.1; scout: use=no`.",
        "Input",
    )
    parameters_file: FilePath = setting(
        None,
        "The same as a CSV file, with the columns case, scan, TR and so on. Training finds parameters.csv itself.",
        "Input",
    )
    align: bool = setting(False, "Align the scans rigidly first, where the patient moved between them.")

    def corrections(self, folder: Path | None = None) -> list[Correction]:
        """Gather the user's corrections: those in a file, and then the typed ones, which so have the last word.

        If no file is named, a `parameters.csv` in `folder` is read, or beside it if that is a manifest.
        """
        path = None
        if self.parameters_file:
            path = Path(self.parameters_file)
        elif folder:
            beside = folder.parent if folder.is_file() else folder
            path = next((file for file in sorted(beside.glob("*")) if file.name.lower() == "parameters.csv"), None)
        from_file = read_corrections(path) if path else []
        return from_file + typed_corrections(self.parameters or "")


class RelaxometryTraining(Network, CaseSettings, TrainingSettings):
    """The settings of a run that trains a network to make maps."""

    optimiser: Optimiser = with_default(TrainingSettings, "optimiser", "muon")
    learning_rate: float = with_default(TrainingSettings, "learning_rate", 3e-3)
    ema_decay: float = with_default(TrainingSettings, "ema_decay", 0.99)
    reuse: int = with_default(TrainingSettings, "reuse", 16)
    learn_from: LearnFrom = setting(
        "auto",
        "Weighted scans, with no maps; or maps drawn on any anatomy. Auto takes scans if a case has them.",
        "Data",
    )
    patch: int | None = setting(
        None, "Side of a training patch.", "Data", "voxels", unset="40, or 112 for Hierarchy Flow", ge=16, le=1024
    )


class RelaxometryInference(CaseSettings, TiledInference):
    """The settings for making maps, with a network or with the fit."""

    threshold: float = setting(
        5.0,
        "Under this share of the brightest scan, or in the noise, a voxel is air. 0 maps every voxel.",
        "Input",
        "%",
        ge=0,
        lt=100,
    )
    style: FilePath = setting(
        None,
        "Hierarchy Flow: a case whose mean and spread in tissue the maps take on.",
        "Input",
        unset="the scan's own",
    )
