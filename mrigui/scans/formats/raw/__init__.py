"""Readers of raw Cartesian data. Each gives a `Volume` of the zero-filled image, which carries the k-space."""
