"""HTCondor's job event log: writing it from the journal, and reading it."""
