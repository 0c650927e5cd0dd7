"""A result that is still being computed."""

import time
from collections.abc import Callable
from dataclasses import replace

from mrigui.engine.durations import duration_text
from mrigui.engine.events import FrameDone, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.files import unused
from mrigui.gui.viewer.layers import Layer, Look
from mrigui.gui.viewer.scene import Scene, Study
from mrigui.scans.volume import Kind, Volume


class LiveResult:
    """Turns a predictor's events into layers."""

    def __init__(self, scene: Scene, study: Study, source: Layer, show: Callable[[float | None, str], None]) -> None:
        self._scene, self._study, self._source, self._show = scene, study, source, show
        self._layers: dict[str, Layer] = {}
        self._started = self._first_output = time.monotonic()
        self._found: str | None = None

    def take(self, event: PredictionEvent) -> None:
        if isinstance(event, Status):
            self._show(None, event.text)
        if isinstance(event, OutputBegan):
            self._first_output = time.monotonic()
        if isinstance(event, OutputBegan | FrameDone):
            self._layer(event.output, event.volume).volume = event.volume
        if isinstance(event, TileDone | FrameDone):
            self._layers[event.output].revision += 1
            self._scene.changed.emit()
            left = (time.monotonic() - self._first_output) * (1 / event.progress - 1)
            self._show(event.progress, f"{event.progress:.0%}, {duration_text(left)} left")

    def _layer(self, output: str, volume: Volume) -> Layer:
        if output not in self._layers:
            self._layers[output] = Layer.of_result(volume, self._source)
            if self._source in self._study.layers:
                self._scene.add_result(self._study, self._layers[output])
        return self._layers[output]

    def complete(self, result: Result, record: dict[str, object]) -> None:
        beside = {result.baseline.name: result.baseline} if result.baseline else {}
        for output, volume in {**result.outputs, **beside}.items():
            layer = self._layer(output, volume)
            name = unused(volume.name, [o.volume.name for o in self._study.results_of(self._source) if o is not layer])
            layer.volume, layer.provenance, layer.complete = replace(volume, name=name), record, True
            layer.inputs, layer.region, layer.explanation = result.inputs, result.region, result.maps
            if volume.kind is Kind.MAP:
                layer.look = Look.of(volume)
            layer.revision += 1
        main = next(iter(self._layers.values()))
        for name in beside:
            main.baseline, self._layers[name].provenance = self._layers[name], {}
        if main in self._study.layers and len(self._layers) > 1:
            # A layer beside labels was asked for. Those beside an image would only hide it.
            for layer in self._layers.values():
                layer.visible &= main.is_labels
            self._scene.select(main, self._study)
        self._found = "".join(
            f", {name.replace('_', ' ')} {value:.3g}"
            for name, value in result.found.items()
            if isinstance(value, float)
        )
        self._scene.rearranged.emit()

    def end(self) -> tuple[float, str]:
        """A half-finished result is removed, since it would pass for a finished one."""
        if self._found is not None:
            return 1.0, f"Done in {duration_text(time.monotonic() - self._started)}{self._found}"
        for layer in self._layers.values():
            self._scene.remove(layer, self._study)
        return 0.0, "Stopped before the end"
