"""Training, inference, runs and model files. It knows no task by name, and nothing of Qt."""
