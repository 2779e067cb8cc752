"""Checks how the source files depend on each other, for scripts/lint."""
