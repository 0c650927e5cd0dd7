"""Running a model on a case, in one way for every front end, and saving what it made."""
