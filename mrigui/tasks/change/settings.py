"""The settings of `change`."""

from mrigui.engine.setting_types import ChannelAssignment
from mrigui.engine.settings import InferenceSettings, setting


class ChangeInference(InferenceSettings):
    """The settings for comparing two visits."""

    channels: ChannelAssignment = setting(
        None,
        "The two scans, by name, as `later=name, earlier=name`.",
        unset="the latest visit's FLAIR and the one before",
    )
    threshold: float = setting(
        15,
        "A lesion is listed if its change reaches this share of white matter's intensity. Lower lists more false ones.",
        unit="%",
        gt=0,
        le=100,
    )
    smallest: float = setting(3, "The diameter of the smallest change that is listed.", unit="mm", ge=0, le=50)
