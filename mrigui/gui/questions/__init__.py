"""The right panel of the main window: the questions that fit a study, and the findings."""
