"""The stages. Each is a package that builds the entries of one section of the config.

plan.add_jobs(plan, config, listings)   adds its jobs
ledger.ledgers(built)                   gives its keys of the manifest, if its counts balance
ledger.summary(manifest)                words them for the console
checks.check(audit)                     for `shardmill verify`
samples.samples(built, length)          for `shardmill locate`: by entry and split
estimate.estimate(forecast)             for `shardmill preview`
spare.spare_files(built, frozen)        for `shardmill clean --free`
"""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import NamedTuple

from shardmill.paths import DROPPED_ROWS, MANIFEST, REPORT, RESULTS, TOKENIZER, TOKENS_MANIFEST


class Stage(NamedTuple):
    package: str
    folders: tuple[str, ...]  # under results/; each entry has a folder of its own in these


# By section, each after those that it builds on.
STAGES = {
    "sources": Stage("tokens", ("tokens/train", "tokens/val", "bad-rows")),
    "mixes": Stage("mixes", ("mixes", "mix-tokens")),
    "datasets": Stage("datasets", ("datasets",)),
    "exports": Stage("exports", ("exports",)),
}
_OF_THE_BUILD = {
    "curation": [DROPPED_ROWS],
    "tokenizer": [TOKENIZER],
    "manifest": [MANIFEST, TOKENS_MANIFEST, REPORT],
}


def modules(name: str, sections: set[str]) -> list[ModuleType]:
    """This module of each stage that has one. Only the stages of `sections` are imported."""
    names = [f"{__name__}.{s.package}.{name}" for key, s in STAGES.items() if key in sections]
    return [import_module(module) for module in names if find_spec(module)]


def homes(entry: str) -> list[str]:
    """The folders and files that hold an entry's results, and nothing else of the build."""
    section, name = entry.split("/")
    if section not in STAGES:
        return _OF_THE_BUILD.get(name, [])
    return [f"{RESULTS}/{folder}/{name}" for folder in STAGES[section].folders]


def is_within(path: str, folders: list[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def as_result(path: str) -> str:
    """The path as the plan would spell it, if it leads into results/."""
    return f"{RESULTS}/{os.path.relpath(os.path.realpath(path), os.path.realpath(RESULTS))}"
