"""Sweeps: many runs that differ in some settings, or in the fold that they validate on."""
