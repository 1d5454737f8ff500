"""Shardmill inside other tools: as a module, in a conda environment, and under a profile."""

import sys

import pytest
import yaml

from cluster.loopback import refusal
from corpus import jsonl, texts
from everything import clean_hashes
from project import ROOT, job_counts, run
from shardmill import launch
from shardmill.cli.run import slurm_executor

IMPORTER = """
configfile: "mine.yaml"

module shardmill:
    snakefile: {snakefile!r}
    config: config["corpus"]
    {more}

use rule * from shardmill as mill_*

rule size:
    default_target: True
    input: "results/tokens/train/web/a.bin", "results/manifest.json"
    output: "size.txt"
    shell: "wc -c < {{input[0]}} > {{output}}"
"""


def importing(project, *arguments, more="", fails=False):
    project.write("mine.yaml", yaml.safe_dump({"corpus": project.config}))
    snakefile = str(ROOT / "workflow/Snakefile")
    project.write("Snakefile", IMPORTER.format(snakefile=snakefile, more=more))
    command = [sys.executable, "-m", "snakemake", "--cores", "2", *arguments]
    return run(command, project.folder, fails)


def test_a_workflow_that_imports_shardmill_follows_its_results_and_then_rests(project):
    for rows in (20, 30):
        project.write("data/a.jsonl", jsonl(texts(rows)))
        importing(project)
        size = (project.results / "tokens/train/web/a.bin").stat().st_size
        assert int((project.folder / "size.txt").read_text()) == size
    assert project.hashes() == clean_hashes(project)
    assert "Nothing to be done" in importing(project)
    forced = job_counts(importing(project, "-n", "-R", "mill_tokenize"))
    assert forced.keys() >= {"mill_tokenize", "mill_manifest"}


def test_names_in_the_importing_workflows_config_stay_as_typed(project):
    project.write("data/a.jsonl", jsonl(texts(5)))
    importing(project, "-n")
    sources = "{web: {files: data/*}, 010: {files: data/*}}"
    project.write("mine.yaml", f"corpus: {{tokenizer: tok.json, sources: {sources}}}")
    run([sys.executable, "-m", "snakemake", "--cores", "2"], project.folder)
    assert project.manifest["sources"].keys() == {"web", "010"}


def test_a_prefix_is_refused(project):
    assert "takes no `prefix`" in importing(project, more='prefix: "sub"', fails=True)


def test_the_conda_environment_has_the_pinned_requirements():
    environment = yaml.safe_load((ROOT / "envs/shardmill.yaml").read_text())
    pins = (ROOT / "envs/requirements.txt").read_text().splitlines()
    assert environment["dependencies"][-1] == {"pip": pins}, "run `make environment`"


def test_a_python_without_shardmill_runs_it_through_the_launcher(tmp_path):
    bare = [sys.executable, "-I", "-S"]
    assert "No module named" in run([*bare, "-m", "shardmill"], tmp_path, fails=True)
    assert "usage: shardmill" in run([*bare, launch.__file__, "--help"], tmp_path)


def test_the_slurm_profile_is_found_by_name(project):
    project.write("data/a.jsonl", jsonl(texts(5)))
    project.config["mixes"] = {"m": {"tokens": 20, "weights": {"web": 1}}}
    output = project.shardmill("run", "--profile=slurm", "-n")
    assert str(ROOT / "profiles/slurm") in output
    assert job_counts(output)["select_rows"] == 1  # its memory depends on jobs that have not run


def test_a_missing_executor_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "snakemake_executor_plugin_slurm", None)
    with pytest.raises(SystemExit, match="pip install snakemake-executor-plugin-slurm"):
        slurm_executor()


def test_the_test_cluster_leaves_another_clusters_config_alone(project):
    assert "another cluster" in refusal(project.write("slurm.conf", "ClusterName=real"))
