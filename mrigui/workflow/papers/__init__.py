"""What goes into a paper: models compared on the same cases, as tables and figures."""
