"""What the user has told the models about one patient. None of it carries over to another."""

from dataclasses import dataclass, field, replace

TypedSettings = dict[str, str | bool]
"""Settings by name, as they stand in a form. They may be invalid."""


@dataclass(frozen=True)
class Choices:
    """One patient's model settings and input choices. Saved workspaces store it field by field."""

    settings: dict[str, TypedSettings] = field(default_factory=dict)
    """By the task's name."""
    channels: dict[str, dict[str, str]] = field(default_factory=dict)
    """The id of the item that was picked for each channel, by the scope in which that holds: see `Inputs`."""
    parameters: dict[str, dict[str, str]] = field(default_factory=dict)
    """Acquisition parameters as they were typed, by the frame of the scan that they correct: see `Inputs`."""

    def with_settings(self, task: str, typed: TypedSettings) -> "Choices":
        return replace(self, settings={**self.settings, task: typed})

    def with_channel(self, scope: str, channel: str, item_id: str | None) -> "Choices":
        """With an item picked for a channel or, for None, with that channel matched automatically again."""
        picked = {name: picked_id for name, picked_id in self.channels.get(scope, {}).items() if name != channel}
        if item_id:
            picked[channel] = item_id
        return replace(self, channels={**self.channels, scope: picked})

    def with_parameter(self, frame_key: str, parameter: str, text: str) -> "Choices":
        typed = {**self.parameters.get(frame_key, {}), parameter: text}
        return replace(self, parameters={**self.parameters, frame_key: typed})
