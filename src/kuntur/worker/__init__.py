"""The worker: it offers a machine to the pool, runs its jobs and applies its policy.

`state.Worker` decides, with no I/O and time as an argument. `shell.Shell` acts for it.
"""
