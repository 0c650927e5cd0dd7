"""The main window's part in a study from a PACS: retrieving it, and the bar above it."""
