"""A scenario injects one fault into a real pool, and returns the id of the job that it hit."""

SCENARIOS = {}
STATIC = "use FEATURE : StaticSlots\n"


def incident(question, cause, *culprits, config="", files=(), host="node1"):
    """A culprit is one name, or several with | between them."""

    def register(inject):
        truth = {
            "question": question,
            "cause": cause,
            "culprits": [each.split("|") for each in culprits],
            "story": inject.__doc__,
        }
        named = f"NETWORK_HOSTNAME = {host}.example.org\n{config}\n"
        SCENARIOS[inject.__name__.replace("_", "-")] = (inject, truth, named, files)

    return register
