"""Kuntur: a high-throughput batch system that always knows why."""

__all__: list[str] = []
