"""Outlining by hand, with help: growing a region, filling between slices, and islands."""
