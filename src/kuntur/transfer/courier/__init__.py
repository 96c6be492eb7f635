"""The process that touches sandboxes on a worker's machine, with the rights of the jobs' account.

The worker keeps the connections and the credentials, and relays streams to and from it. There is
one for each account; each transfer gets a socket and a thread of its own in it.
"""
