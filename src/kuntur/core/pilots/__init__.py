"""Workers that another batch system could supply, and the jobs that would use them."""
