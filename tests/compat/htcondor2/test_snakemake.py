"""Snakemake and its HTCondor plugin, unmodified, beside the real bindings that the plugin pins."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from kuntur.compat.shims import write_shims

pytestmark = [pytest.mark.system, pytest.mark.timeout(400)]

SNAKEFILE = """
rule all:
    input: "total.txt"

rule numbers:
    output: "numbers/{n}.txt"
    resources: request_memory="300MB"
    shell: "test -n $_CONDOR_JOB_AD && seq {wildcards.n} > {output}"

rule count:
    input: "numbers/{n}.txt"
    output: "counts/{n}.txt"
    shell: "wc -l < {input} > {output}"

rule total:
    input: expand("counts/{n}.txt", n=[3, 4])
    output: "total.txt"
    shell: "cat {input} | awk '{{ sum += $1 }} END {{ print sum }}' > {output}"

rule broken:
    output: "never.txt"
    shell: "exit 3"
"""


def test_a_workflow_of_several_rules_runs_and_a_failing_rule_is_noticed(own_pool, tmp_path):
    if (program := shutil.which("snakemake")) is None:
        pytest.skip("snakemake is not on PATH")
    write_shims(tmp_path / "shims")
    (own_pool.work / "Snakefile").write_text(SNAKEFILE)
    environ = own_pool.env | {
        "PYTHONPATH": str(tmp_path / "shims/python"),
        "PATH": f"{Path(program).parent}{os.pathsep}{own_pool.env['PATH']}",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }

    def snakemake(target):
        options = ["--executor", "htcondor", "--jobs", "4", "--seconds-between-status-checks", "1"]
        return subprocess.run(
            [program, target, *options],
            cwd=own_pool.work,
            env=environ,
            capture_output=True,
            text=True,
            timeout=180,
        )

    done = snakemake("all")
    assert done.returncode == 0, done.stderr
    assert (own_pool.work / "total.txt").read_text() == "7\n"
    jobs = own_pool.json("history")
    assert [job["ExitCode"] for job in jobs] == [0] * 5
    assert [job["RequestMemory"] for job in jobs].count(300) == 2
    # The plugin's thread may read an earlier run's log before the plugin is set up, and crash.
    shutil.rmtree(own_pool.work / ".snakemake")
    failed = snakemake("broken")
    assert failed.returncode == 1
    assert "Error in rule broken" in failed.stderr, failed.stderr
