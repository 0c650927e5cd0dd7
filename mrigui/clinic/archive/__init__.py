"""Searching a PACS, retrieving from it and sending to it."""
