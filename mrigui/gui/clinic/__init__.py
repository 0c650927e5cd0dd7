"""The report, and exports."""
