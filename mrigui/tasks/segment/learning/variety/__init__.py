"""Random changes that make a few training cases go a long way."""
