"""What a newcomer tries before reading the manual works, or says what to write."""

import warnings
from datetime import timedelta
from pathlib import Path

import pytest

import kuntur


@pytest.mark.parametrize(
    ("keyword", "meant"),
    [("cwd", "initialdir="), ("name", "batch_name="), ("count", "items="), ("queue", "items=")],
)
def test_another_librarys_keyword_is_answered_with_ours(api, keyword, meant):
    with pytest.raises(kuntur.KunturError) as raised:
        api.submit(["true"], **{keyword: "3"})
    assert meant in raised.value.fix


def test_a_function_or_a_dict_is_sent_where_it_belongs(api):
    with pytest.raises(TypeError, match="Executor"):
        api.submit(print)
    with pytest.raises(TypeError, match=r"\*\*commands"):
        api.submit({"executable": "/bin/true"})


def test_an_executor_takes_no_number_of_workers(api):
    with pytest.raises(TypeError, match=r"a pool from kuntur\.connect\(\), not int"):
        kuntur.Executor(4)
    with pytest.raises(kuntur.KunturError, match="as many at once"):
        kuntur.Executor(api, max_workers=4)


def test_with_slices_and_timedeltas_work(api):
    with api as pool:
        batch = pool.submit(["echo"], items=[[]] * 3, hold=True)
    assert batch[1:] == [batch[1], batch[2]]
    assert batch[::-2] == [batch[2], batch[0]]
    assert list(api.events(timeout=timedelta(0))) == []
    batch.release()
    assert batch.wait(timeout=timedelta(minutes=1)).succeeded == 3


def test_jobs_that_would_overwrite_one_output_draw_a_warning(api):
    with pytest.warns(UserWarning, match=r"overwrite each other's output in 'o\.\$\(Process\)'"):
        api.submit(["echo"], items=[1, 2], output="o.$(Process)", hold=True).remove()
    with warnings.catch_warnings(action="error"):
        api.submit(["echo"], items=[1, {"output": "b"}], output="a", error=None, hold=True).remove()


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ({"server": "/some/pool"}, "connect(home='/some/pool')"),
        ({"server": Path("pool")}, "connect(home='pool')"),
        ({"server": "127.0.0.1:9620"}, "add token="),
        ({"token": "kuntur_0"}, 'connect("HOST:PORT", token=...)'),
    ],
)
def test_half_an_address_is_refused_in_the_words_of_the_call(monkeypatch, given, fix):
    for name in ("KUNTUR_SERVER", "KUNTUR_TOKEN", "KUNTUR_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(kuntur.KunturError) as raised:
        kuntur.connect(**given)
    assert fix in raised.value.fix


def test_a_misspelt_node_is_not_taken_for_one_that_waits(api):
    dag = kuntur.Dag()
    dag.add("total", ["true"])
    with pytest.raises(kuntur.KunturError, match="did you mean 'total'"):
        api.submit_dag(dag).node("totl")
