"""The server's part in file transfer: it fences, queues, relays and spools."""
