"""Training, inference, runs and model files. Knows no task by name, and nothing of Qt."""

from mrigui.engine.hardware.allocation import avoid_page_faults

avoid_page_faults()
