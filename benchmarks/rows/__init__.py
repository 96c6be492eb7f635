"""The rows of the benchmark. Each module has `measure(plan)`, which yields its results."""
