"""Who gets what comes free: fair share, quotas, limits, preemption and reservations."""
