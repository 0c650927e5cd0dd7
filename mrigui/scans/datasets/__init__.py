"""Data sets: finding the scans in a data folder, splitting them, and adding to them."""

from mrigui.scans.datasets.scan_sets import read_volumes

__all__ = ["read_volumes"]
