"""The rules that a job brings with it, and those that the pool applies to every job."""
