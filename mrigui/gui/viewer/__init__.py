"""The three linked views."""
