"""A pool's configuration: HTCondor's config language, and the table of knobs."""
