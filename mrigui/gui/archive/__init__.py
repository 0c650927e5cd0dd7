"""The windows for a PACS: its nodes, searching and retrieving, priors, and sending."""
