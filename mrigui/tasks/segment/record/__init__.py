"""What a model file records of its purpose and its training cases."""
