import random

from kuntur.client.link import pause_after


def test_thousands_of_workers_come_back_soon_after_a_restart_and_thinly_in_a_long_outage():
    random.seed(1)
    soon = [pause_after(8, 5, 0.25) for _ in range(5000)]
    late = [pause_after(10**6, 3600, 0.25) for _ in range(5000)]
    assert max(soon) <= 2
    assert max(late) <= 30
    assert max(sum(int(pause) == second for pause in late) for second in range(30)) < 300
