"""The PACS window and the report."""
