"""What is open in the app and what was done to it, with undo, saving and restoring. It needs neither Qt nor torch."""
