"""What the tasks that reconstruct raw data share. It is no task itself."""
