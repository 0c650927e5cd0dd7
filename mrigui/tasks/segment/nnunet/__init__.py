"""Preparing and tiling a scan as nnU-Net v2 does, for the models that it trained."""
