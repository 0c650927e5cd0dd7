"""`reconstruct`: images from undersampled k-space, by an unrolled network or with no training."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mrigui.engine.models import Blueprint, Card, Metadata, Model
from mrigui.tasks.kspace.data import RawData
from mrigui.tasks.kspace.task import SupervisedRawTask
from mrigui.tasks.reconstruct.settings import Network, ReconstructInference, ReconstructTraining

if TYPE_CHECKING:
    from mrigui.tasks.kspace.predictor import Method
    from mrigui.tasks.reconstruct.methods import Reconstructor
    from mrigui.tasks.reconstruct.training import ReconstructRecipe


def _untrained(name: str, about: str, limits: str) -> Model:
    """The list entry of a method that has no weights."""
    card = Card(about=about, credit="None: it is not trained.", limits=limits)
    return Model(name, Metadata(task="reconstruct", card=card))


_ZERO_FILLED = _untrained(
    "zero-filled",
    "The inverse Fourier transform, with zeros for what was not measured, and the coils' root sum of squares.",
    "An undersampled scan stays aliased.",
)
_COMPRESSED_SENSING = _untrained(
    "compressed-sensing",
    "Parallel imaging with a reweighted L1-wavelet penalty. It has learnt nothing, so it assumes no anatomy.",
    "Fine texture turns patchy. It cannot undo regular undersampling of one coil.",
)


class Reconstruct(SupervisedRawTask[ReconstructTraining, ReconstructInference]):
    """The task of the unrolled network, and of the two methods that it is compared with."""

    name = "reconstruct"
    title = "Reconstruct"
    summary = "Reconstructs undersampled Cartesian k-space, from one coil or many."
    training_settings = ReconstructTraining
    inference_settings = ReconstructInference
    network_settings = Network
    methods = (_COMPRESSED_SENSING, _ZERO_FILLED)
    why_no_ensemble = ""

    def method(self, model: Model, settings: ReconstructInference) -> Method | None:
        from mrigui.engine.weights import load_network
        from mrigui.tasks.reconstruct.compressed_sensing import CompressedSensing
        from mrigui.tasks.reconstruct.methods import UnrolledMethod

        if model.path:
            network = load_network(model, self.network)
            return UnrolledMethod(network, _shape(model.metadata.blueprint).iterations)
        if model == _COMPRESSED_SENSING:
            return CompressedSensing(settings.penalty, settings.iterations)
        return None

    def network(self, blueprint: Blueprint) -> Reconstructor:
        from mrigui.networks.steered import Steered
        from mrigui.networks.unrolled import Unrolled

        shape = _shape(blueprint)
        kind = Steered if shape.steered else Unrolled
        return kind(shape.cascades, shape.width)

    def recipe(self, data: RawData, settings: ReconstructTraining, blueprint: Blueprint) -> ReconstructRecipe:
        from mrigui.tasks.reconstruct.training import ReconstructRecipe

        return ReconstructRecipe(data, settings, _shape(blueprint).iterations)


def _shape(blueprint: Blueprint) -> Network:
    """A model's network. Those of the first release do not steer, and do not say so."""
    return Network.model_validate({"steered": False, **blueprint.network})
