"""Running a routine on each study that arrives in a folder, and sending its results on."""

QUIET_SECONDS = 60
"""For how long a study must not grow, unless the user says otherwise."""
