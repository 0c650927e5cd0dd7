"""A whole task in one file: undoing a blur within each slice. See docs/adding-a-task.md."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import ndimage

from mrigui.engine.events import OutputBegan, Result, TileDone
from mrigui.engine.models import Blueprint
from mrigui.engine.settings import TiledInference, TrainingSettings, setting
from mrigui.engine.task import CaseSummary, DataReport, Metric, Task
from mrigui.scans.case import Case
from mrigui.scans.datasets import read_volumes
from mrigui.scans.intensity import filled, peak_of
from mrigui.scans.sample import write_sample_set


class DeblurTraining(TrainingSettings):
    blur: float = setting(1.0, "Width of the Gaussian blur to undo.", unit="voxels", gt=0)


@dataclass
class Slices:
    report: DataReport
    training: list
    validation: list


class Deblur(Task):
    name, title, summary = "deblur", "Deblur", "Sharpens slices that a Gaussian has blurred."
    data_help, baseline = "A folder of two or more sharp scans of one size.", "the blurred scan"
    training_settings, inference_settings = DeblurTraining, TiledInference
    metrics: ClassVar = {"gain": Metric("PSNR gain", "dB")}

    def load_data(self, source, settings, progress):
        found = list(read_volumes(source.folder, progress))
        scans = [each[1] for each in found if not isinstance(each, str)]
        cases = tuple(CaseSummary(scan.name, scan.describe(), held_out=scan is scans[0]) for scan in scans)
        report = DataReport("Sharp scans", cases, tuple(each for each in found if isinstance(each, str)))
        held_out, *others = (list(filled(scan.frame(0)).T / peak_of(scan.voxels)) for scan in scans)
        return Slices(report, [image for stack in others for image in stack], held_out)

    def blueprint(self, data, settings, start):
        return start.metadata.blueprint if start else Blueprint(network={"width": 8})

    def network(self, blueprint):
        from mrigui.networks.planar import PlanarUNet

        return PlanarUNet(1, 1, [blueprint.network["width"]], [1])

    def recipe(self, data, settings, blueprint):
        import torch

        from mrigui.engine.recipe import Losses, Recipe, Validation

        def pairs(images):
            sharp = np.stack(images)[:, None]
            blurred = ndimage.gaussian_filter(sharp, settings.blur, axes=(2, 3))
            return {"sharp": torch.from_numpy(sharp), "blurred": torch.from_numpy(blurred)}

        class DeblurRecipe(Recipe):
            batch_size, samples_per_epoch = settings.batch_size or 4, len(data.training)

            def batch(self, rng):
                return pairs([data.training[index] for index in rng.integers(len(data.training), size=self.batch_size)])

            def losses(self, network, batch, step):
                return Losses(
                    {"error": (batch["blurred"] + network.changes(batch["blurred"]) - batch["sharp"]).square().mean()}
                )

            def validate(self, network, tiler):
                batch = {name: each.to(tiler.device) for name, each in pairs(data.validation).items()}
                before, after = (
                    (batch["blurred"] - batch["sharp"]).square().mean(),
                    self.losses(network, batch, 0).terms["error"],
                )
                return Validation({"loss": float(after), "gain": float(10 * (before / after).log10())})

        return DeblurRecipe()

    def jobs(self, model, case, settings):
        return [Case(case.name, (volume,)) for volume in case.volumes]

    def predictor(self, model, settings):
        from mrigui.engine.weights import load_network

        return DeblurPredictor(load_network(model, self.network), settings)

    def score(self, model, folder, settings, control):
        yield "This example scores no test folder."

    def write_sample_data(self, folder):
        return write_sample_set(folder) / "images"


@dataclass
class DeblurPredictor:
    network: object
    settings: TiledInference

    def predict(self, case, control):
        import torch

        from mrigui.engine.tiled import Tiler
        from mrigui.tasks.planar import planar_footprint

        [scan], tiler = case.volumes, Tiler.of(self.settings, control)
        network, peak = self.network.to(tiler.device), peak_of(scan.voxels)
        result = scan.derive(np.full(scan.shape, np.nan, np.float32), "deblurred")
        yield OutputBegan("deblurred", result, str(tiler.device))

        def sharpened(tile):
            return tile + network.changes(tile.transpose(0, 1)).transpose(0, 1)

        slices = torch.from_numpy(filled(scan.frame(0)).T / np.float32(peak))[None]
        for region, values, done in tiler.run(sharpened, slices, planar_footprint(network)):
            result.voxels.T[region] = peak * values[0]
            yield TileDone("deblurred", region[::-1], 0, done)
        yield Result({"deblurred": result})
