import asyncio

from kuntur.server.web.series import MOST_POINTS, OTHERS, Recorder, take_sample


def test_a_longer_span_has_means_and_no_more_points():
    recorder, end = Recorder(), 2 * 86_400
    for at in range(0, end, 5):
        recorder.add(at, {("waiting", "too-big"): 10} if at % 10 else {})
    hour, day = (recorder.series(end, seconds, ["waiting"]) for seconds in (3600, 86_400))
    assert hour.columns["waiting"]["too-big"] == [0, 10] * (MOST_POINTS // 2)
    assert day.columns["waiting"]["too-big"] == [5] * MOST_POINTS


def test_times_still_rise_after_the_clock_is_set_back():
    recorder = Recorder()
    for at in (1000, 1005, 1010, 1001, 1006):
        recorder.add(at, {})
    assert recorder.series(1006, 60, []).at == [1001, 1006]


def test_a_sample_names_the_largest_users_and_adds_up_the_others(sim):
    sim.add_worker("n1", cpus=20)
    for number in range(15):
        sim.submit("+SimSeconds = 600\nqueue", user=f"user{number}")
    sim.submit("request_cpus = 64\nqueue 2")
    sample = asyncio.run(take_sample(sim.core))
    assert (sample["used", "Cpus"], sample["total", "Cpus"]) == (15, 20)
    assert (sample["waiting", "too-big"], sample["user", OTHERS]) == (2, 3)
