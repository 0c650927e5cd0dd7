"""Training, inference, runs and model files. Knows no task by name, and nothing of Qt."""

import os

# On Linux, torch then maps large tensors in huge pages. Faulting in small ones takes as long as a thin 3D convolution.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
