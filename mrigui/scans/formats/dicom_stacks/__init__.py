"""Turning the slices of a DICOM series into volumes, each checked against the slices' own headers."""
