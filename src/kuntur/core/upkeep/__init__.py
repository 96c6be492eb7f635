"""Keeping machines in order: draining them, and setting aside those that fail jobs."""
