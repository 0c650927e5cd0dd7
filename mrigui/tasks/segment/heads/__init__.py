"""Running a model on a whole head, through the brain that is found in it."""
