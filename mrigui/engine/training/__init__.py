"""Training: the loop, runs, checkpoints, teams of processes, and logs."""
