"""Choosing models and running them."""
