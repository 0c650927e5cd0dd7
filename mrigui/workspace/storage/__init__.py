"""Saved workspaces and autosaves. `docs/files.md` describes their format."""
