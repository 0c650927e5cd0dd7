"""Deep learning on MRI."""

__version__ = "0.1.0"
