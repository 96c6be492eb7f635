"""Keeping the journal and the state of the queue."""
