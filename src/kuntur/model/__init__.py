"""Jobs, machines, causes, events and messages, as typed structs with no behaviour."""
