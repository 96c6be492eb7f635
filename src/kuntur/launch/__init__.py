"""The launcher: a small process that starts jobs, and tracks, measures and ends their trees."""
