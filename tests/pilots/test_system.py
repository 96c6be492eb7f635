import pytest

from kuntur.compat.shims import write_shims
from kuntur.errors import KunturError
from kuntur.pilots.htcondor import HTCondor
from kuntur.pilots.pilot import end_of, memory_of
from kuntur.pilots.shape import Shape
from kuntur.pilots.slurm import Slurm
from kuntur.pilots.system import Commands


def test_says_so_if_path_has_only_the_shims(tmp_path):
    write_shims(tmp_path)
    with pytest.raises(KunturError, match="the only condor_submit on PATH is Kuntur's own shim"):
        HTCondor("tag", Shape(), [], {"PATH": str(tmp_path)})


def test_finds_the_real_command_behind_a_shim_and_keeps_the_token_from_it(tmp_path):
    write_shims(tmp_path / "shims")
    (tmp_path / "condor_q").write_text('#!/bin/sh\necho "real $KUNTUR_TOKEN$CONDOR_CONFIG"\n')
    (tmp_path / "condor_q").chmod(0o755)
    environ = {"PATH": f"{tmp_path}/shims:{tmp_path}", "KUNTUR_TOKEN": "x", "CONDOR_CONFIG": "c"}
    assert Commands("HTCondor", ["condor_q"], environ).run("condor_q") == "real c\n"


@pytest.mark.parametrize(
    ("system", "option", "said"),
    [
        (Slurm, "--partition=long", "sbatch is not on PATH"),
        (Slurm, "--time=5", "use --time-limit"),
        (Slurm, "-p long -c4", "use --cpus"),
        (Slurm, "partition=long", "is not an option of sbatch"),
        (Slurm, "--account='a", "is not an option of sbatch"),
        (HTCondor, "Request_Memory = 4GB", "use --memory"),
        (HTCondor, "executable = mine", "leave it out"),
        (HTCondor, "queue 5", "is not a line of a submit file"),
        (HTCondor, "a = 1\nqueue 5", "is not a line of a submit file"),
    ],
)
def test_refuses_what_it_cannot_follow(system, option, said, tmp_path):
    with pytest.raises(KunturError, match=said):
        system("tag", Shape(), [option], {"PATH": str(tmp_path)})


def test_a_pilot_goes_by_what_slurm_granted():
    shape = Shape(cpus=4, time_limit=600)
    assert end_of(shape, 1000, {}) == 1600
    assert end_of(shape, 1000, {"SLURM_JOB_END_TIME": "1300"}) == 1300
    assert memory_of(shape, {"SLURM_MEM_PER_CPU": "500"}) == 2000
    assert memory_of(shape, {"SLURM_MEM_PER_NODE": "0"}) is None
