"""A small project with every stage and every kind of output."""

import shutil

from corpus import jsonl, jsonl_gz, texts
from project import Project

FORMATS = ("huggingface", "litdata", "megatron", "llmc")
AWKWARD = [
    "a b",
    "c,d",
    "{e}",
    "it's",
    'q"',
    "$HOME",
    "é水",
    "100%j",
    "lang=en/x",
    "d" * 150 + "/e" * 60,
]


def fill(project, names=("a", "b"), formats=FORMATS):
    for seed, name in enumerate(names):
        project.write(f"data/{name}.jsonl.gz", jsonl_gz(texts(60, seed)))
    project.write("raw/books/0.jsonl", jsonl(texts(60, "books")))
    project.write("tokens/0.jsonl", jsonl(texts(8, "steps")))
    datasets = {
        "huggingface": {"context_length": 32, "from": ["web"]},
        "litdata": {"context_length": 32, "from": ["web"]},
        "megatron": {"from": "budget"},
        "llmc": {"from": ["web"]},
    }
    project.config["sources"] |= {
        "raw": {"files": "raw/{subset}/*.jsonl", "tokenize": False},
        "steps": {"files": "tokens/*.jsonl"},
    }
    project.config |= {
        "mixes": {
            "budget": {"tokens": 1500, "weights": {"web": 1}, "parts": 2},
            "slices": {"slices": {"raw": {"train": {"books": 0.5}}}},
        },
        "datasets": {name: {"format": name, **datasets[name]} for name in formats},
        "exports": {
            "steps": {
                "megatron": "results/tokens/train/steps/0",
                "tokenizer": "tok.json",
                "batch_size": 4,
            }
        },
    }
    return project


def curate(project):
    """Adds filters, a dataset of text, exact copies, near copies and a benchmark's item."""
    long = [" ".join(texts(6, seed)) for seed in range(6)]
    project.write("data/copies.jsonl", jsonl([*long, *long[:2], *(f"{own} x" for own in long[2:])]))
    project.write("bench.jsonl", jsonl(long[5:]))
    project.config["sources"]["web"]["filters"] = [{"length": {"min": 20}}, "pii"]
    project.config.setdefault("datasets", {})["clean"] = {"format": "jsonl", "from": ["web"]}
    project.config |= {"dedup": True, "decontaminate": {"quiz": {"files": "bench.jsonl"}}}
    return project


def clean_hashes(project):
    """What an undisturbed local build of the project's inputs and config gives."""
    clean = project.clean = Project(project.folder.with_name("clean"))
    shutil.rmtree(clean.folder)  # an earlier one
    shutil.copytree(
        project.folder, clean.folder, ignore=shutil.ignore_patterns("results", "logs", ".*")
    )
    clean.config = project.config
    clean.build()
    return clean.hashes()
