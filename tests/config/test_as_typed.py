"""A config means what was typed, whichever YAML reader saw it first."""

import re

import pytest
import yaml
from snakemake.cli import parse_config
from snakemake.common.configfile import load_configfile
from snakemake.utils import update_config

from corpus import jsonl, texts
from shardmill.config.load import read_config_files, resolve_config
from shardmill.errors import ShardmillError

NAMES = ["3.1", "3.10", "010", "8", "2024_01", "no", "on", "true", "null", "1e3", "2024-01-31"]
TRICKY = (
    "tokenizer: {name: t, revision: 1.0e+10, bos: no, eos: On}\n"
    "sources:\n"
    + "".join(f"  {name}: {{files: {name}.txt}}\n" for name in NAMES)
    + """\
  web: &web {files: 007, text: 010, quotes: off}
  copy: {<<: *web, text: no}
  hub: {dataset: {path: wiki, name: no, revision: 0123456, data_dir: 1.10}}
mixes:
  cut: {slices: {010: {shards: 020, shard_index: 010, train: {1.10: 1, 1.1: .5}}}}
  budget: {tokens: 1_000_000, seed: 010, weights: {3.1: 010, 3.10: 1e3}}
datasets:
  d: {format: litdata, context_length: 0100, from: [3.10, no], max_tokens: null}
"""
)


@pytest.fixture
def resolve(tmp_path):
    def resolve(text, read=load_configfile, overrides=()):
        (path := tmp_path / "c.yaml").write_text(text)
        values = read(path)
        update_config(values, parse_config(overrides))
        return resolve_config(values, [path])[0]

    return resolve


def assert_as_typed(config):
    tokenizer, sources, mixes = config.tokenizer, config.sources, config.mixes
    assert (tokenizer.revision, tokenizer.bos, tokenizer.eos) == ("1.0e+10", False, True)
    assert {name: sources[name].files for name in list(sources)[:-3]} == {
        name: [f"{name}.txt"] for name in NAMES
    }
    assert (sources["web"].text, sources["web"].quotes) == ("010", False)
    assert (sources["copy"].files, sources["copy"].text) == (["007"], "no")
    hub = sources["hub"].dataset
    assert (hub.name, hub.revision, hub.data_dir) == ("no", "0123456", "1.10")
    cut = mixes["cut"].slices["010"]
    assert (cut.shards, cut.shard_index, cut.train) == (20, [10], {"1.10": 1, "1.1": 0.5})
    assert (mixes["budget"].tokens, mixes["budget"].seed) == (10**6, 10)
    assert mixes["budget"].weights == {"3.1": 10, "3.10": 1000}
    dataset = config.datasets["d"]
    assert (dataset.context_length, dataset.from_, dataset.max_tokens) == (
        100,
        ["3.10", "no"],
        None,
    )


@pytest.mark.parametrize("read", [load_configfile, lambda path: read_config_files([path])])
def test_names_and_numbers_stay_as_typed(resolve, read):
    assert_as_typed(resolve(TRICKY, read))


def test_a_section_of_another_workflows_config_stays_as_typed(resolve):
    section = "".join(f"    {line}\n" for line in TRICKY.splitlines())
    text = f"other: {{sources: {{8: {{files: x}}}}}}\ndata:\n  corpus:\n{section}"
    assert_as_typed(resolve(text, lambda path: load_configfile(path)["data"]["corpus"]))


def test_overrides_win_and_leave_the_rest_as_typed(resolve):
    overrides = ["sources={3.10: {text: 1.50}}", "mixes={budget: {seed: 8}}", "bad_rows=skip"]
    expected = resolve(TRICKY)
    expected.sources["3.10"].text, expected.mixes["budget"].seed = "1.50", 8
    expected.bad_rows = "skip"
    assert resolve(TRICKY, overrides=overrides) == expected


def test_what_a_snakefile_takes_out_stays_out(resolve):
    def without_a_source(path):
        values = load_configfile(path)
        del values["sources"][202401]
        return values

    assert resolve(TRICKY).sources.keys() - resolve(TRICKY, without_a_source).sources.keys() == {
        "2024_01"
    }


@pytest.mark.parametrize("name", ["3.10", "no"])
def test_a_name_that_is_lost_with_no_file_to_tell_is_refused(name):
    mix = {"slices": {"a": {"train": {yaml.safe_load(name): 1}}}}
    values = {"tokenizer": "t", "sources": {"a": {"files": "a"}}, "mixes": {"m": mix}}
    with pytest.raises(ShardmillError, match="should be a valid string"):
        resolve_config(values, [])


def test_snakemake_builds_both_of_two_names_that_yaml_merges(project):
    for name, rows in (("a", 3), ("b", 5)):
        project.write(f"{name}.jsonl", jsonl(texts(rows)))
    text = "tokenizer: tok.json\nsources:\n  3.1: {files: a.jsonl}\n  3.10: {files: b.jsonl}\n"
    project.snakemake("--configfile", project.write("typed.yaml", text))
    sources = project.manifest["sources"]
    assert {name: source["rows"] for name, source in sources.items()} == {"3.1": 3, "3.10": 5}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("datasets: {d: {format: litdata, context_length: 8k}}", "`8k` could mean 8192 or 8000"),
        ("datasets: {d: {format: llmc, max_tokens: 1M}}", "could mean 1048576 or 1000000"),
        ("datasets: {d: {format: llmc, min_tokens: 0.5K}}", "could mean 512 or 500"),
        ("exports: {e: {megatron: x, tokenizer: t, batch_size: 1k}}", "could mean 1024 or 1000"),
        ("datasets: {d: {format: megatron, weights: {a: 1e308}}}", f"to {10**18}, not 1e308"),
        ("datasets: {d: {format: megatron, weights: {a: 1e-320}}}", "to 0.000000001, not 1e-320"),
        ("mixes: {m: {tokens: 1, weights: {a: 1e308}}}", f"to {10**18}, not 1e308"),
        (
            "mixes: {m: {tokens: 1e99, weights: {a: 1}}}",
            f"tokens: should be less than or equal to {10**18}",
        ),
        ("mixes: {m: {tokens: 1, weights: {a: 1}, max_epochs: 1e308}}", "to 100000, not 1e308"),
        ("mixes: {m: {slices: {a: {train: 1e-320}}}}", "to 0.000000001, not 1e-320"),
        (f"mixes: {{m: {{slices: {{a: {{train: 1, shards: {10**400}}}}}}}}}", f"to {10**9}, not 1"),
    ],
    ids=lambda text: text[:60],
)
def test_an_ambiguous_or_absurd_number_is_refused(resolve, line, message):
    with pytest.raises(ShardmillError, match=re.escape(message)):
        resolve(f"tokenizer: t\nsources: {{a: {{files: a}}}}\n{line}")
