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

rule size:
    input: config.get("wanted", ["results/tokens/train/web/a.bin", "results/manifest.json"])
    output: "size.txt"
    shell: "find {{input[0]}} -type f -not -name '.*' | xargs cat | wc -c > {{output}}"

module shardmill:
    snakefile: {snakefile!r}
    config: config["corpus"]
    {more}

use rule * from shardmill as mill_*

"""


def importing(project, *arguments, more="", fails=False, **wanted):
    project.write("mine.yaml", yaml.safe_dump({"corpus": project.config} | wanted))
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


@pytest.mark.parametrize(
    "wanted", ["results/datasets/d", "results/datasets/d/train/state.json", "results/mixes/m/train"]
)
def test_a_rule_that_reads_a_result_is_never_stale_and_ignores_other_entries(project, wanted):
    project.config["mixes"] = {"m": {"slices": {"web": {"train": 1}}}}
    project.config["datasets"] = {"d": {"format": "huggingface", "context_length": 8, "from": "m"}}
    size, sizes = project.folder / "size.txt", []
    for rows in (20, 30):
        project.write("data/a.jsonl", jsonl(texts(rows)))
        assert "size" in job_counts(importing(project, wanted=wanted))
        sizes.append((size.read_text(), size.stat().st_mtime_ns))
    assert sizes[0][0] != sizes[1][0] or wanted.endswith(".json")

    project.write("other.jsonl", jsonl(texts(5)))
    project.config["sources"]["other"] = {"files": "other.jsonl"}
    assert job_counts(importing(project, "size", "mill_all", wanted=wanted))["mill_tokenize"] == 1
    assert size.stat().st_mtime_ns == sizes[1][1]

    project.write("data/a.jsonl", jsonl(texts(40)))
    project.build()  # with the importing workflow's rule left out
    assert "size" in job_counts(importing(project, wanted=wanted))
    assert "Nothing to be done" in importing(project, wanted=wanted)


def test_a_rule_runs_though_only_an_earlier_job_of_its_input_does(project):
    project.write("data/a.jsonl", jsonl(texts(20)))
    project.build()
    project.config["tokenizer"]["name"] = "./tok.json"
    counts = job_counts(
        importing(project, "size", "mill_all", wanted="results/tokens/val/web/a.bin")
    )
    assert counts.keys() >= {"size", "mill_freeze"} and "mill_tokenize" not in counts


def test_the_commands_find_their_section_of_an_importing_workflows_config(project):
    project.write("data/a.jsonl", jsonl(texts(20)))
    project.config["sources"]["old"] = {"files": "data/*"}
    importing(project)
    del project.config["sources"]["old"]
    project.write("mine.yaml", yaml.safe_dump({"steps": 9, "corpus": project.config}))

    def command(*words):
        return run(
            [sys.executable, "-m", "shardmill", *words, "--configfile", "mine.yaml"], project.folder
        )

    assert "web: data/a.jsonl, row 0" in command("preview")
    assert "The build is sound" in command("verify")
    assert "data/a.jsonl, row 3" in command("locate", "web", "--sample", "3")
    command("clean", "--delete")
    assert [path.name for path in project.results.glob("tokens/train/*")] == ["web"]


def test_the_importing_workflows_own_rules_keep_snakemakes_ways(project):
    project.write("data/a.jsonl", jsonl(texts(5)))
    stale = project.write("size.txt", "from an earlier run")
    project.write(
        "fails.smk", 'rule fail:\n    output: "size.txt"\n    shell: "test -e {output}"\n'
    )
    importing(project, "-n")
    with (project.folder / "Snakefile").open("a") as snakefile:
        snakefile.write('include: "fails.smk"\nruleorder: fail > size\n')
    run([sys.executable, "-m", "snakemake", "-c1", "-f", "size.txt"], project.folder, fails=True)
    assert not stale.exists()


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
