"""The state machine that decides. It reads no clock, socket, file or random number."""
