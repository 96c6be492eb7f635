"""What the pool does to a submission before it exists: transforms, requirements and limits."""
