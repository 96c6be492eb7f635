"""The server: a thin loop of I/O around the core."""
