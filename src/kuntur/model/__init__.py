"""Jobs, machines, causes, events and messages, as typed structs."""
