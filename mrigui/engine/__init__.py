"""Training, inference, runs and model files. Knows no task by name, and nothing of Qt."""
