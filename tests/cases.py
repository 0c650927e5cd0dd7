"""A tiny run of each task, and of each mode that takes its steps differently."""

from mrigui.engine.task import DataSource
from mrigui.tasks import TASKS
from mrigui.tasks.brain.sample import write_label_maps
from tests.helpers import TINY_DENOISER, TINY_SEGMENTER
from tests.kspace import TINY_AGENT, TINY_PLANNER, TINY_UNROLLED

CASES = {
    "denoise": ("denoise", TINY_DENOISER),
    "segment": ("segment", TINY_SEGMENTER),
    "brain": ("brain", {"width": 4, "patch": 16, "batch_size": 2}),
    "reconstruct": ("reconstruct", TINY_UNROLLED | {"multi_coil_share": 0.5}),
    "pixel-rl": ("pixel-rl", TINY_AGENT | {"warmup_episodes": 2}),
    "planner": ("pixel-rl", TINY_PLANNER | {"multi_coil_share": 0.5}),
    "self-taught": ("diffusion", TINY_UNROLLED | {"slices_per_scan": 4, "loss": "self-taught"}),
    "diffusion": ("diffusion", TINY_UNROLLED | {"slices_per_scan": 4}),
    "oracle": ("diffusion", TINY_UNROLLED | {"slices_per_scan": 4, "loss": "oracle"}),
    "interpolate": ("slices", TINY_DENOISER | {"loss": "l1+ssim"}),
    "fuse": ("slices", TINY_DENOISER | {"mode": "fuse"}),
    "relaxometry": ("relaxometry", TINY_DENOISER),
    "flow": ("relaxometry", TINY_DENOISER | {"architecture": "hierarchy-flow"}),
}


def data_for(case, heads):
    """The folder to train on: `heads`, or label maps beside it for the task that learns from those."""
    if case != "brain":
        return heads
    folder = heads.with_name(f"{heads.name}-label-maps")
    return folder if folder.exists() else write_label_maps(folder, heads=2, spacing=4.0)


def set_up(case, folder, **further):
    """Its settings, its recipe and a new network."""
    name, tiny = CASES[case]
    task = TASKS[name]
    settings = task.training_settings.parse(tiny | further)
    data = task.load_data(DataSource(data_for(case, folder)), settings, lambda _: None)
    blueprint = task.blueprint(data, settings, None)
    return settings, task.recipe(data, settings, blueprint), task.network(blueprint)
