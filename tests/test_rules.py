"""Snakemake's own commands see the real files, through real Snakemake runs."""

import os
import sys

import pytest

from corpus import jsonl, texts
from everything import fill
from project import ROOT, job_counts, run

FORMATS = ("huggingface", "megatron", "llmc")
SHARD = [
    f"results/tokens/{split}/web/a.{end}" for split in ("train", "val") for end in ("bin", "idx")
]


@pytest.fixture
def project(project):
    return fill(project, formats=FORMATS)


def test_a_dry_run_names_each_shard_and_its_files(project):
    output = project.snakemake("-n")
    assert f"Tokenize data/a.jsonl.gz (not built yet) -> {' '.join(SHARD)}" in output
    assert "results/mix-tokens/budget/train/part-00001.bin" in output
    assert not project.results.exists()


def test_the_summary_lists_every_result_with_its_rule_inputs_and_state(project):
    project.snakemake()
    project.write("data/b.jsonl.gz", (project.folder / "data/a.jsonl.gz").read_bytes())
    lines = (line.split("\t") for line in project.snakemake("--detailed-summary").splitlines())
    rows = {cells[0]: cells for cells in lines if len(cells) == 8}
    assert rows.keys() >= {f"results/{name}" for name in project.hashes()}
    _, _, rule, log, inputs, _, _, plan = rows[SHARD[0]]
    assert (rule, log, plan) == ("tokenize", "logs/tokenize/web/a.log", "no update")
    assert {"data/a.jsonl.gz", "results/tokenizer/tokenizer.json"} < set(inputs.split(","))
    assert rows["results/tokens/train/web/b.bin"][-1] == "update pending"
    assert rows["results/datasets/huggingface/train/state.json"][-1] == "update pending"


def test_the_file_graph_shows_what_each_rule_writes(project):
    graph = project.snakemake("--filegraph").replace(",[^/]+", "")
    for pattern in ("tokens/val/{source}/{shard}.idx", "mix-tokens/{mix}/{split}/{part}.bin"):
        assert f"results/{pattern}" in graph


def test_until_stops_at_a_rule_or_a_file(project):
    assert job_counts(project.snakemake("--until", SHARD[0])) == {"freeze": 1, "tokenize": 1}
    assert job_counts(project.snakemake("--until", "tokenize")) == {"tokenize": 2}
    assert {name.split("/")[0] for name in project.hashes()} == {"tokenizer", "tokens"}


def test_delete_all_output_deletes_the_data_and_nothing_else(project):
    project.build()
    before = project.hashes()
    project.write("results/datasets/llmc/train/notes.txt", "mine")
    project.snakemake("--delete-all-output")
    assert list(project.hashes()) == ["datasets/llmc/train/notes.txt"]
    project.build()
    assert project.hashes().items() > before.items()


def test_any_result_and_any_entrys_folder_is_a_target(project):
    project.write("data/bad.jsonl", jsonl(texts(3)) + b"{oops\n")
    project.config["bad_rows"] = "skip"
    assert job_counts(project.snakemake("results/mixes/slices")).keys() == {
        *("freeze", "count_rows", "select_rows", "scatter", "list_runs", "gather", "close_mix"),
        "result_folder",
    }
    project.snakemake("results/datasets/llmc/train/llmc_train_000000.bin")
    assert not (project.results / "datasets/megatron").exists()
    project.build()
    before = project.hashes()
    names = [name for name in before if not name.endswith(".snakemake_timestamp")]
    for name in names:
        (project.results / name).unlink()
    project.snakemake(*(f"results/{name}" for name in names))
    assert project.hashes() == before
    assert "The build is sound" in project.shardmill("verify")
    assert "the config asks for no" in project.snakemake("results/datasets/typo", fails=True)


def test_a_comment_in_a_transform_leaves_every_later_file_in_place(project):
    code = "def text(row):\n    return row['text'].upper()\n"
    project.write("rows.py", code)
    for source in ("web", "raw"):
        project.config["sources"][source]["transform"] = "rows.py:text"
    project.snakemake()
    later = ("mixes/**/*", "mix-tokens/**/*", "datasets/**/*", "tokens/*/*/*")
    receipts = [
        f".shardmill/receipts/{rule}/**/*" for rule in ("scatter", "gather", "pack", "join")
    ]
    before = project.stamps(*later, *receipts)
    project.write("rows.py", f"# Shout.\n{code}")
    assert job_counts(project.snakemake())["tokenize"] == 2
    assert project.stamps(*later, *receipts) == before
    assert "Nothing to be done" in project.snakemake()


def test_a_failed_job_leaves_its_earlier_files(project):
    project.build()
    before = project.stamps("tokens/*/*/*")
    project.write("data/a.jsonl.gz", b"not gzip")
    project.snakemake("--workflow-profile", "none", fails=True)
    assert project.stamps("tokens/*/*/*") == before


def test_stderr_goes_to_the_log_also_in_a_hard_crash(project):
    project.write(
        "rows.py", "import os\ndef text(row):\n    os.write(2, b'last words')\n    os.abort()\n"
    )
    project.config = project.config | {"mixes": {}, "datasets": {}, "exports": {}}
    project.config["sources"] = {"web": {"files": "data/a.*", "transform": "rows.py:text"}}
    output = project.snakemake(fails=True)
    assert output.endswith("a.jsonl.gz: its process ended early (Aborted). See the log.\n")
    log = (project.folder / "logs/tokenize/web/a.log").read_text()
    assert log.startswith("last words") and 'rows.py", line 4' in log


def test_a_repetitive_name_and_a_time_in_the_future_build(project):
    path = project.write(f"data/{'0' * 30}.jsonl", jsonl(texts(5)))
    os.utime(path, (2**32, 2**32))
    project.snakemake()
    assert project.manifest["sources"]["web"]["files"] == 3


def test_escapes_in_a_name_are_shown_as_text(project):
    project.write("data/\x1b[2J.jsonl", "{oops")
    output = project.snakemake("results/tokens/train/web/%1B%5B2J.bin", fails=True)
    assert "\x1b" not in output and r"data/\x1b[2J.jsonl, line 1" in output


def test_a_snakemake_without_one_of_the_private_names_is_refused(project):
    script = "from snakemake import cli, dag; del dag.DAG.check_periodic_wildcards; cli.main()"
    command = [sys.executable, "-c", script, "-n", "-s", ROOT / "Snakefile"]
    assert "has no `check_periodic_wildcards`" in run(command, project.folder, fails=True)


def test_a_folder_without_a_config_builds_nothing(tmp_path):
    output = run([sys.executable, "-m", "shardmill", "run", "--cores", "1"], tmp_path, fails=True)
    assert "`shardmill init`" in output and not (tmp_path / "results").exists()
