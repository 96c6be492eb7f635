"""Answers to "why", and `doctor`'s checks. Nothing here reads a file, a socket or a clock."""
