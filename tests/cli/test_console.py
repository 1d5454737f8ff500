"""What a build prints on a real terminal, and in a pipe."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import termios

import pytest

from cluster.loopback import wait_until
from corpus import jsonl, texts


@pytest.fixture(autouse=True)
def shards(project):
    for number in range(3):
        project.write(f"data/{number}.jsonl", jsonl(texts(50, number)))


def on_terminal(project, *arguments, interrupt_when=None, interrupt=os.killpg):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 100))
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = subprocess.Popen(
        project.command("run", "--cores", "2", *arguments),
        env=os.environ | {"TERM": "xterm"},
        start_new_session=True,
        **streams,
    )
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", 0) as terminal:  # EIO is its end
        while chunk := terminal.read(4096):
            shown += chunk
            if interrupt_when and re.search(interrupt_when, shown):
                wait_until((project.folder / "started").exists, "the job did not start")
                interrupt(process.pid, signal.SIGINT)
                interrupt_when = None
    return process.wait(), shown.decode()


def test_bars_replace_the_jobs_lines_only_where_a_terminal_shows_a_build(project):
    project.config["datasets"] = {"d": {"format": "huggingface", "context_length": 16}}
    assert "Tokenize data/0.jsonl" in on_terminal(project, "-n")[1]
    status, shown = on_terminal(project)
    assert status == 0 and "Tokenize data" not in shown and "steps" not in shown
    assert "Snakemake version" not in shown
    bars, summary = shown.split("train tokens")
    assert "%|" not in summary and "d (huggingface)" in summary
    for stage in ("Tokenize", "Pack"):
        assert re.search(rf"{stage} +100%.*B/s +in 00:", bars)
    assert "Tokenize data/0.jsonl" in max(project.folder.glob(".snakemake/log/*")).read_text()
    assert "Nothing to be done" in on_terminal(project)[1]
    for plain in (on_terminal(project, "-F", "-p")[1], project.snakemake("-F")):
        assert "Tokenize data/0.jsonl" in plain and "%|" not in plain


def test_a_failure_names_its_cause_below_the_bars(project):
    project.write("data/1.jsonl", "{broken\n")
    status, shown = on_terminal(project)
    assert status and "data/1.jsonl" in shown.rpartition("%|")[2].partition("1 job(s) failed")[2]
    assert "Error in rule" not in shown and "CalledProcessError" not in shown
    project.config["bad_rows"] = "skip"
    assert "web had 1 bad row(s), which were skipped" in on_terminal(project)[1]


# A job that starts just after a Ctrl-C gets no signal of its own.
@pytest.mark.parametrize("interrupt", [os.killpg, os.kill])
def test_ctrl_c_stops_every_job_and_says_how_to_resume(project, interrupt):
    waiting = "import os, time\ndef wait(row):\n    os.makedirs('started', exist_ok=True)\n"
    waiting += "    while not os.path.exists('go'):\n"
    project.write("wait.py", f"{waiting}        time.sleep(0.05)\n    return row['text']\n")
    project.config["sources"]["web"] = {"files": "data/0.jsonl", "transform": "wait.py:wait"}
    status, shown = on_terminal(project, interrupt_when=rb"Tokenize +0%", interrupt=interrupt)
    assert status and shown.rstrip().endswith("run the same command again to resume.")
    assert "job(s) failed" not in shown
    project.write("go", "")
    assert on_terminal(project)[0] == 0 and project.manifest["sources"]["web"]["documents"] == 50
