"""Numbers taken from volumes: sizes of structures, overlap, and image quality."""
