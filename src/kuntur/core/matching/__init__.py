"""Which job starts where, and why the others do not."""
