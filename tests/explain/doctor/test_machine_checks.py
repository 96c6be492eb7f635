from kuntur.classad.ad import Ad
from kuntur.explain.doctor.examination import examine
from kuntur.explain.doctor.view import PoolView


def slot(machine, script="", problem=""):
    return Ad({"Machine": machine, "StartdCronFailures": script, "StartdCronProblems": problem})


def test_a_script_that_fails_is_named_once_with_its_machines():
    failing = [slot(name, "health", "health exited with 3") for name in ("n1", "n1", "n2")]
    [finding] = examine(PoolView(False, [], slots=[*failing, slot("n3")])).findings
    assert (finding.check, finding.culprits) == ("failing-script", ["health", "n1", "n2"])
    assert finding.summary.endswith("on n1 and n2: health exited with 3")
