"""The files that describe an image from outside: its sidecar, its b-values and its directions."""
