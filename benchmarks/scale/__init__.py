"""The real server, store and protocol at the size of the largest pools, with stand-in workers."""
