"""A whole task in one file: undoing a blur within each slice. See docs/adding-a-task.md."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import ndimage

from mrigui.scans.intensity import filled, peak_of
from mrigui.scans.sample import write_sample_set
from mrigui.sdk import (
    Blueprint,
    Case,
    CaseSummary,
    DataReport,
    Metric,
    OutputBegan,
    Result,
    Task,
    TiledInference,
    TileDone,
    TrainingSettings,
    read_volumes,
    setting,
)


class DeblurTraining(TrainingSettings):
    """The settings of a training run, beside those that every task has."""

    blur: float = setting(1.0, "Width of the Gaussian blur to undo.", unit="voxels", gt=0)


@dataclass
class Slices:
    """The training data: sharp slices, each divided by its scan's peak brightness."""

    report: DataReport
    training: list
    validation: list


def slices_of(scan):
    """A scan's slices, with values from 0 to about 1."""
    return list(filled(scan.frame(0)).T / peak_of(scan.voxels))


class Deblur(Task):
    """The task. Its methods import torch themselves, so that the window can open before torch has loaded."""

    name = "deblur"
    title = "Deblur"
    summary = "Sharpens slices that a Gaussian has blurred."
    data_help = "A folder of two or more sharp scans of one size."
    baseline = "the blurred scan"
    training_settings = DeblurTraining
    inference_settings = TiledInference
    metrics: ClassVar = {"gain": Metric("PSNR gain", "dB")}

    def load_data(self, source, settings, progress):
        """Read the scans, and hold the first one out for validation."""
        scans = []
        problems = []
        for reading in read_volumes(source.folder, progress):
            if isinstance(reading, str):  # why a file was left out
                problems.append(reading)
            else:
                _, scan = reading
                scans.append(scan)
        held_out, *others = scans
        cases = tuple(CaseSummary(scan.name, scan.describe(), held_out=scan is held_out) for scan in scans)
        report = DataReport("Sharp scans", cases, tuple(problems))
        training = [image for scan in others for image in slices_of(scan)]
        return Slices(report, training, validation=slices_of(held_out))

    def blueprint(self, data, settings, start):
        """What the model file stores to build the network again. Fine-tuning keeps that of the model it starts from."""
        return start.metadata.blueprint if start else Blueprint(network={"width": 8})

    def network(self, blueprint):
        """A U-Net of one level, with one channel in and one out."""
        from mrigui.networks.planar import PlanarUNet

        return PlanarUNet(1, 1, [blueprint.network["width"]], [1])

    def recipe(self, data, settings, blueprint):
        """Train the network to find what must be added to a blurred slice to make it sharp."""
        import torch

        from mrigui.sdk import Losses, Recipe, Validation

        def pairs(images):
            """Sharp and blurred slices, as (slice, 1, row, column)."""
            sharp = np.stack(images)[:, None]
            blurred = ndimage.gaussian_filter(sharp, settings.blur, axes=(2, 3))
            return {"sharp": torch.from_numpy(sharp), "blurred": torch.from_numpy(blurred)}

        class DeblurRecipe(Recipe):
            batch_size = settings.batch_size or 4
            samples_per_epoch = len(data.training)

            def batch(self, rng):
                chosen = rng.integers(len(data.training), size=self.batch_size)
                return pairs([data.training[index] for index in chosen])

            def losses(self, network, batch, step):
                sharpened = batch["blurred"] + network.changes(batch["blurred"])
                return Losses({"error": (sharpened - batch["sharp"]).square().mean()})

            def validate(self, network, tiler):
                batch = {name: images.to(tiler.device) for name, images in pairs(data.validation).items()}
                error_before = (batch["blurred"] - batch["sharp"]).square().mean()
                error_after = self.losses(network, batch, 0).terms["error"]
                gain = 10 * (error_before / error_after).log10()
                return Validation({"loss": float(error_after), "gain": float(gain)})

        return DeblurRecipe()

    def jobs(self, model, case, settings):
        """Each scan of the case is a job of its own."""
        return [Case(case.name, (volume,)) for volume in case.volumes]

    def predictor(self, model, settings):
        """Load the model's weights into its network."""
        from mrigui.sdk import load_network

        return DeblurPredictor(load_network(model, self.network), settings)

    def score(self, model, folder, settings, control):
        """A real task yields a `Scored` for each test case. A sentence says why one was left out."""
        yield "This example scores no test folder."

    def write_sample_data(self, folder):
        """Write a few synthetic heads to try the task on."""
        return write_sample_set(folder) / "images"


@dataclass
class DeblurPredictor:
    """Runs a trained network on a scan."""

    network: object
    settings: TiledInference

    def predict(self, case, control):
        """Fill the result tile by tile, so that the window can show it as it grows."""
        import torch

        from mrigui.sdk import Tiler
        from mrigui.tasks.planar import planar_footprint

        [scan] = case.volumes
        tiler = Tiler.of(self.settings, control)
        network = self.network.to(tiler.device)
        peak = peak_of(scan.voxels)
        result = scan.derive(np.full(scan.shape, np.nan, np.float32), "deblurred")
        yield OutputBegan("deblurred", result, str(tiler.device))

        def sharpened(tile):
            # A tile is (1, slice, row, column), and the network takes its slices as a batch.
            return tile + network.changes(tile.transpose(0, 1)).transpose(0, 1)

        # Transposing puts the slices first, so a tile's region is in the reverse of the scan's axis order.
        slices = torch.from_numpy(filled(scan.frame(0)).T / np.float32(peak))[None]
        for region, values, progress in tiler.run(sharpened, slices, planar_footprint(network)):
            result.voxels.T[region] = peak * values[0]
            yield TileDone("deblurred", region[::-1], 0, progress)
        yield Result({"deblurred": result})
