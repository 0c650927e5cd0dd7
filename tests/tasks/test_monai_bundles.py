"""Bundles that the tests write, against MONAI's own inference on the same configuration."""

import json

import nibabel as nib
import numpy as np
import pytest
import torch
import yaml
from monai import transforms
from monai.bundle import ConfigParser

import mrigui
from mrigui.engine.models import Blueprint, Metadata
from mrigui.engine.weights import save_model
from mrigui.errors import UserError
from mrigui.tasks import find_model, find_task, import_model
from tests.helpers import SEGMENT_DOUBTS, blobs, save_nifti, stored_as, write_blobs

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "ignore::ResourceWarning", SEGMENT_DOUBTS
)


def step(name, **arguments):
    return {"_target_": name, "keys": "image", **arguments}


def tumour_bundle():
    config = {
        "filters": 8,
        "device": "$torch.device('cpu')",
        "network_def": {"_target_": "SegResNet", "blocks_down": [1, 1], "blocks_up": [1], "init_filters": "@filters"}
        | {"in_channels": 4, "out_channels": 3, "dropout_prob": 0.2},
        "preprocessing": {
            "_target_": "Compose",
            "transforms": [step("LoadImaged"), step("NormalizeIntensityd", nonzero=True, channel_wise=True)],
        },
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [16, 16, 24], "overlap": 0.5},
        "postprocessing": [step("Activationsd", sigmoid=True), step("Lambdad", func="$lambda x: 1 / 0")],
    }
    return config, ["T1c", "T1", "T2", "FLAIR"], ["Tumor core", "Whole tumor", "Enhancing tumor"]


def organ_bundle():
    config = {
        "network_def": {"_target_": "monai.networks.nets.UNet", "spatial_dims": 3, "in_channels": 1, "out_channels": 3}
        | {"channels": [4, 8], "strides": [2], "num_res_units": 1},
        "preprocessing": {
            "_target_": "Compose",
            "transforms": [
                step("LoadImaged"),
                step("EnsureChannelFirstd"),
                step("Orientationd", axcodes="LPS"),
                step("ScaleIntensityRangePercentilesd", lower=1, upper=99, b_min=0, b_max=1, clip=True),
                step("Spacingd", pixdim=[1.5, 1.0, 2.5], mode="bilinear"),
                step("ScaleIntensityRanged", a_min=0.1, a_max=0.9, b_min=-1, b_max=2, clip=True),
                step("ScaleIntensityd", minv=0, maxv=3),
                step("NormalizeIntensityd"),
                step("Flipd", _disabled_=True),
            ],
        },
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": 16, "mode": "gaussian"},
        "postprocessing": [step("AsDiscreted", argmax=True)],
    }
    return config, ["image"], ["background", "rim", "core"]


def write_bundle(folder, config, inputs, outputs, suffix="json"):
    """Returns MONAI's own reading of it, with the network's weights in place."""
    (folder / "configs").mkdir(parents=True)
    (folder / "models").mkdir()
    formats = {
        side: {"x": {"channel_def": dict(enumerate(names))}}
        for side, names in (("inputs", inputs), ("outputs", outputs))
    }
    (folder / "configs/metadata.json").write_text(
        json.dumps({"description": "A test.", "network_data_format": formats})
    )
    (folder / f"configs/inference.{suffix}").write_text((json.dumps if suffix == "json" else yaml.dump)(config))
    torch.manual_seed(0)
    parser = ConfigParser(config)
    network = parser.get_parsed_content("network_def").eval()
    for weight in network.parameters():
        if weight.ndim == 5:
            weight.data -= weight.mean((1, 2, 3, 4), keepdim=True)  # so that no output is always on or always off
    torch.save(network.state_dict(), folder / "models/model.pt")
    return parser


def monai_inference(parser, paths):
    preprocessing = parser.get_parsed_content("preprocessing")
    image = preprocessing({"image": paths})["image"]
    with torch.no_grad():
        return parser.get_parsed_content("inferer")(image[None], parser.get_parsed_content("network_def"))[0]


def test_a_brats_bundle_keeps_its_channel_order_normalisation_and_regions(cli, tmp_path):
    parser = write_bundle(tmp_path / "brats", *tumour_bundle())
    scans = [*blobs(1)[0].values(), *blobs(2)[0].values()]
    paths = [
        save_nifti(
            tmp_path / f"case/x_{name}.nii", voxels * (np.arange(20) > 2).astype("f4"), np.diag([-1.0, -1, 1, 1])
        )
        for name, voxels in zip(("t1ce", "t1", "t2", "flair"), scans, strict=True)
    ]
    status, out, errors = cli("import", "segment", tmp_path / "brats")
    assert (status, out.strip(), "Lambdad is not applied" in errors) == (0, "it is listed as brats", True)
    core, whole, enhancing = monai_inference(parser, paths).sigmoid().numpy()
    outputs = mrigui.infer("brats", tmp_path / "case", confidence="probability")
    np.testing.assert_allclose(outputs["probability"].voxels, np.max([core, whole, enhancing], 0), atol=1e-4)
    expected = np.select([enhancing > 0.5, core > 0.5, whole > 0.5], [4, 1, 2])
    assert set(np.unique(expected)) == {0, 1, 2, 4}
    assert np.mean(outputs["labels"].voxels == expected) > 0.9995


def test_a_bundle_that_reorients_and_resamples(tmp_path):
    parser = write_bundle(tmp_path / "organ", *organ_bundle(), suffix="yaml")
    nib.save(stored_as(nib.Nifti1Image(blobs(1)[0]["FLAIR"], np.diag([1.0, 1.3, 2, 1])), "ASR"), tmp_path / "scan.nii")
    original = transforms.LoadImage(ensure_channel_first=True)(tmp_path / "scan.nii")
    expected = transforms.ResampleToMatch()(monai_inference(parser, tmp_path / "scan.nii").softmax(0), original)
    outputs = mrigui.infer(
        import_model(find_task("segment"), tmp_path / "organ"), tmp_path / "scan.nii", confidence="probability"
    )
    np.testing.assert_allclose(outputs["probability"].voxels, 1 - expected[0].numpy(), atol=2e-3)
    assert np.mean(outputs["labels"].voxels == expected.argmax(0).numpy()) > 0.999
    assert outputs["labels"].labels == {1: "rim", 2: "core"}


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_bundle_with_a_2d_network_goes_slice_by_slice(tmp_path, axis):
    config, inputs, outputs = organ_bundle()
    config["network_def"]["spatial_dims"] = 2
    config["inferer"] = {"_target_": "SliceInferer", "roi_size": [12, 24], "spatial_dim": axis, "mode": "gaussian"}
    parser = write_bundle(tmp_path / "organ", config, inputs, outputs)
    scan = save_nifti(tmp_path / "scan.nii", blobs(1)[0]["FLAIR"], np.diag([1.0, 1.3, 2, 1]))
    original = transforms.LoadImage(ensure_channel_first=True)(scan)
    expected = transforms.ResampleToMatch()(monai_inference(parser, scan).softmax(0), original)
    found = mrigui.infer(import_model(find_task("segment"), tmp_path / "organ"), scan, confidence="probability")
    np.testing.assert_allclose(found["probability"].voxels, 1 - expected[0].numpy(), atol=2e-3)


# What the first release stored for `organ_bundle`.
RELEASED_BLUEPRINT = """{
"network": {"monai": "UNet", "arguments":
  {"spatial_dims": 3, "in_channels": 1, "out_channels": 3, "channels": [4, 8], "strides": [2], "num_res_units": 1}},
"inputs": {
  "contrasts": ["image"], "labels": {"1": "rim", "2": "core"}, "regions": [], "paint_order": [],
  "orientation": "LPS", "spacing": [1.5, 1.0, 2.5],
  "before_resampling": [{"method": "percentiles", "channel_wise": false, "nonzero": false,
    "source": [1.0, 99.0], "target": [0.0, 1.0], "clip": true}],
  "after_resampling": [
    {"method": "range", "channel_wise": false, "nonzero": false,
     "source": [0.1, 0.9], "target": [-1.0, 2.0], "clip": true},
    {"method": "percentiles", "channel_wise": false, "nonzero": false,
     "source": [0.0, 100.0], "target": [0.0, 3.0], "clip": false},
    {"method": "standardise", "channel_wise": false, "nonzero": false,
     "source": [0.0, 1.0], "target": [0.0, 1.0], "clip": false}],
  "window": {"size": [16, 16, 16], "overlap": 0.25, "gaussian": true},
  "patch": [64, 64, 64], "extent": null, "mirror_axes": []},
"training": {"batch_size": 1}}"""


def test_a_bundle_that_the_first_release_imported_still_gives_monais_result(tmp_path):
    parser = write_bundle(tmp_path / "organ", *organ_bundle())
    blueprint = Blueprint.model_validate_json(RELEASED_BLUEPRINT)
    released = tmp_path / "released.safetensors"
    save_model(released, torch.load(tmp_path / "organ/models/model.pt"), Metadata(task="segment", blueprint=blueprint))
    # The scan has air around it and finer voxels than the model, so cropping or smoothing it would show.
    scan = save_nifti(tmp_path / "scan.nii", np.pad(blobs(1)[0]["FLAIR"], 3), np.diag([1.0, 1.3, 2, 1]))
    original = transforms.LoadImage(ensure_channel_first=True)(scan)
    expected = transforms.ResampleToMatch()(monai_inference(parser, scan).softmax(0), original)
    found = mrigui.infer(released, scan, confidence="probability")["probability"].voxels
    np.testing.assert_allclose(found, 1 - expected[0].numpy(), atol=2e-3)
    assert find_model(import_model(find_task("segment"), tmp_path / "organ")).metadata.blueprint == blueprint


def test_an_imported_model_can_be_fine_tuned(tmp_path):
    config, _, outputs = organ_bundle()
    config["network_def"]["in_channels"] = 2
    write_bundle(tmp_path / "organ", config, ["T1", "FLAIR"], outputs)
    name = import_model(find_task("segment"), tmp_path / "organ")
    settings = {"steps": 100, "validate_every": 100, "learning_rate": 0.03, "patch": "16,16,16"}
    tuned = mrigui.train("segment", write_blobs(tmp_path / "data", 3), tmp_path / "run", start_from=name, **settings)
    assert find_model(str(tuned)).metadata.card.scores["dice"] > 0.5


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda config: config["network_def"].update(_target_="builtins.print"), "builtins.print is not supported"),
        (lambda config: config.update(filters="$1 / 0"), "init_filters is not a plain value"),
        (lambda config: config.update(filters="@filters"), "in a circle"),
        (lambda config: config.update(filters=16), "model.pt does not fit"),
        (lambda config: config["network_def"].update(blocks_down=[10**6]), "too large"),
        (lambda config: config["network_def"].update(out_channels=5), "which its network does not take"),
        (lambda config: config["preprocessing"]["transforms"].append(step("CropForegroundd")), "step CropForegroundd"),
        (
            lambda config: config["preprocessing"]["transforms"][1].update(divisor=2),
            "NormalizeIntensityd with a divisor",
        ),
        (lambda config: config["preprocessing"].update(transforms="$[1 / 0]"), "never evaluated"),
        (lambda config: config["inferer"].update(_target_="SliceInferer", roi_size=[16, 16]), "is 3D here"),
        (lambda config: config["inferer"].update(sigma_scale=0.25), "inferer with a sigma_scale"),
        (lambda config: config.pop("inferer"), "lacks 'inferer'"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, edit, cause):
    write_bundle(tmp_path, *tumour_bundle())
    edit(config := tumour_bundle()[0])
    (tmp_path / "configs/inference.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=cause):
        import_model(find_task("segment"), tmp_path)


def test_only_plain_weights_are_loaded(tmp_path):
    write_bundle(tmp_path, *tumour_bundle())
    torch.save({"model": tmp_path}, tmp_path / "models/model.pt")
    with pytest.raises(UserError, match="more than plain weights"):
        import_model(find_task("segment"), tmp_path)
