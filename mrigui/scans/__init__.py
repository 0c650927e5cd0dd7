"""Volumes and cases, their readers and writers, and data-set discovery. Needs no torch."""
