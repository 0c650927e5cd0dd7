"""Models that nnU-Net v2 trained: reading its results, and preparing and tiling a scan as it does."""
