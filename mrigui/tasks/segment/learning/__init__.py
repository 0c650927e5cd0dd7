"""Training a segmenter: its data, its plan, its batches and losses, and joining its folds."""
