"""The web page: its files, its sessions, and the answers that only it asks for."""
