"""Telling when a scan is unlike those that a model learnt from, or its labels are implausible."""
