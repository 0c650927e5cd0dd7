"""Volumes in world space: planes through them, resampling and registration."""
