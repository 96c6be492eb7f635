"""A job's files as streams: what to send, packing, unpacking and carrying."""
