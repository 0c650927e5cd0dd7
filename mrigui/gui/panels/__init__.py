"""The panels, one for each kind of volume. The selected item's panel fills the viewer's fourth place."""
