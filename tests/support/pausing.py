"""Long work that pauses, with no loop around it."""


def finished(work, meanwhile=lambda: None):
    """`meanwhile` is called at each pause."""
    while True:
        try:
            next(work)
        except StopIteration as done:
            return done.value
        meanwhile()
