import re
import subprocess
import sys
from pathlib import Path

from tests.support.pools import PATIENCE

ROOT = Path(__file__).parents[2]


def python(pool, *arguments):
    options = {"cwd": pool.work, "env": pool.env, "timeout": PATIENCE, "text": True}
    done = subprocess.run(
        [sys.executable, "-W", "error", *arguments], capture_output=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_code_in_the_manual_runs_from_top_to_bottom(own_pool):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text())
    assert len(blocks) >= 10
    (own_pool.work / "manual.py").write_text("\n".join(blocks))
    python(own_pool, "manual.py")


def test_the_example_finds_the_percolation_threshold(own_pool):
    said = python(own_pool, ROOT / "examples/python/threshold.py", "4")
    near, jobs = re.search(r"near ([\d.]+), after (\d+) jobs", said).groups()
    assert (abs(float(near) - 0.5927) < 0.02, jobs) == (True, "16")
