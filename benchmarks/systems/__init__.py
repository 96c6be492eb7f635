"""The systems that are measured. Each starts in a folder of its own, and is stopped after."""
