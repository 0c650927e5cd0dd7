"""Undersampling, as the window offers it."""

from mrigui.engine.control import Control
from mrigui.engine.simulator import Simulator
from mrigui.errors import UserError
from mrigui.scans.volume import Volume
from mrigui.tasks.kspace.inputs import check_can_be_undersampled
from mrigui.tasks.kspace.settings import Undersampling

_FIRST_ACCELERATION = 4


class Undersampler(Simulator[Undersampling]):
    """Simulates a faster scan from fully sampled k-space, or from a magnitude image."""

    verb = "Undersample"
    about = "This simulates a faster scan. Its reconstruction is then scored against the original."
    settings = Undersampling

    def objection(self, volume: Volume) -> str:
        try:
            self.check(volume, self.first_offer(volume))
        except UserError as error:
            return str(error)
        return ""

    def first_offer(self, volume: Volume) -> Undersampling:
        return Undersampling(acceleration=_FIRST_ACCELERATION)

    def idle_settings(self, volume: Volume) -> tuple[str, ...]:
        # Raw data has coils and noise of its own.
        return ("coils", "noise") if volume.raw else ()

    def check(self, volume: Volume, settings: Undersampling) -> None:
        check_can_be_undersampled(volume, settings)

    def simulate(self, volume: Volume, settings: Undersampling, control: Control) -> Volume:
        from mrigui.tasks.kspace.simulation import undersampled

        return undersampled(volume, settings, control)
