"""Where numba's code is kept."""

import os
import subprocess
import sys

SCRIPT = """
import json, sys
from shardmill import compiled
from numba.core import event

@compiled.kernel
def add(number):
    return number + 1

with event.install_recorder("numba:run_pass") as passes:
    print(add(json.loads(sys.argv[1])), "compiled" if passes.buffer else "loaded")
"""


def start(script, home, number):
    environment = os.environ | {"XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, script, number]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def test_jobs_compile_side_by_side_and_later_ones_load(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(SCRIPT)
    for outcome in ("compiled", "loaded"):
        jobs = [start(script, tmp_path / "cache", number) for number in ("1", "1.5")]
        assert [job.communicate()[0] for job in jobs] == [f"2 {outcome}\n", f"2.5 {outcome}\n"]
    assert sorted(os.listdir(tmp_path)) == ["cache", "job.py"]  # nothing beside the source


def test_it_runs_where_no_folder_can_be_written(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(SCRIPT)
    blocked = tmp_path / "__pycache__"  # a file, since root may write in any folder
    blocked.touch()
    assert start(script, blocked, "1").communicate()[0] == "2 compiled\n"
