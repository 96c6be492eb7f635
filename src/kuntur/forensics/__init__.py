"""Diagnosing a real HTCondor pool from the evidence that it leaves."""
