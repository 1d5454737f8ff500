"""Each recipe of docs/recipes.md, as it stands there. `make test-trainers` adds the trainers."""

import contextlib
import importlib.util
import os
import re
import subprocess
import sys

import datasets
import numpy as np
import pytest
import yaml

from corpus import jsonl, texts, train_tokenizer
from project import ROOT, Project, run

SECTIONS = (ROOT / "docs/recipes.md").read_text().split("\n## ")[1:]
RECIPES = {
    own.partition("\n")[0]: dict(re.findall(r"(?s)```(\w+)\n(.*?)```", own)) for own in SECTIONS
}


def build(project, title):
    for number in range(2):
        project.write(f"data/{number}.jsonl", jsonl(texts(1000, number)))
    project.config["validation"] = {"fraction": 0.005 if "second" in title else 0.2}
    project.config |= yaml.safe_load(RECIPES[title]["yaml"])
    project.build()
    return RECIPES[title]


def shell(project, script, **variables):
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    return run(["bash", "-ec", script], project.folder, env=environment)


def python(project, script):
    with contextlib.chdir(project.folder):
        exec(script, names := {})
    return names


def test_nanogpt(project, tmp_path):
    recipe = build(project, "nanoGPT")
    mixed = project.documents("mix-tokens/whole/train/part-00000")
    ids = np.memmap(project.results / "datasets/nano/train.bin", dtype=np.uint16, mode="r")
    assert ids.tolist() == [token for document in mixed for token in document]
    if checkout := os.environ.get("NANOGPT"):
        subprocess.run(["cp", "-r", checkout, tmp_path / "nanoGPT"], check=True)
        options = "--device=cpu --compile=False --n_layer=1 --n_head=1 --n_embd=8 --block_size=16"
        options += " --max_iters=3 --eval_iters=2 --gradient_accumulation_steps=1"
        output = shell(project, recipe["sh"], NANOGPT=str(tmp_path / "nanoGPT"), OPTIONS=options)
        assert "val loss" in output and "iter 3: loss" in output


def test_litgpt(project):
    pytest.importorskip("litgpt")
    options = "--train.max_tokens 2048 --train.global_batch_size 1 --train.micro_batch_size 1"
    options += " --eval.max_iters 1 --data.num_workers 0 --train.lr_warmup_steps 1"
    script = f'litgpt() {{ python -m litgpt "$@"; }}\n{build(project, "litgpt")["sh"]}'
    output = shell(project, script, OPTIONS=options, TORCHDYNAMO_DISABLE="1")
    assert "iter 4 step 4" in output and "val loss" in output


def test_olmo_core(project):
    pytest.importorskip("olmo_core")
    names = python(project, build(project, "OLMo-core")["python"])
    with contextlib.chdir(project.folder):
        names["loader"].reshuffle(epoch=1)
        rows = [row.tolist() for batch in names["loader"] for row in batch["input_ids"]]
    ids = [
        i for n in "01" for document in project.documents(f"tokens/train/web/{n}") for i in document
    ]
    blocks = [ids[start : start + 512] for start in range(0, len(ids), 512)]
    assert len(rows) >= len(blocks) - 4 and all(row in blocks for row in rows)


def test_torchtitan(project):
    recipe = build(project, "torchtitan")
    with contextlib.chdir(project.folder):
        rows = datasets.load_dataset("results/datasets/clean", split="train", streaming=True)
        count = project.manifest["sources"]["web"]["train_documents"]
        assert len({row["text"] for row in rows}) == count
        if importlib.util.find_spec("torchtitan"):
            assert list(python(project, recipe["python"])["source"].build()._dataset) == list(rows)


def test_nanochat(project, tmp_path):
    shell(project, build(project, "nanochat")["sh"], NANOCHAT_BASE_DIR=str(tmp_path))
    assert sorted(os.listdir(tmp_path / "base_data_climbmix")) == [
        "part-00000.parquet",
        "val.parquet",
    ]
    if checkout := os.environ.get("NANOCHAT"):
        script = "from nanochat.dataset import parquets_iter_batched as read\n"
        script += "print([sum(map(len, read(split))) for split in ('train', 'val')])"
        variables = {"PYTHONPATH": checkout, "NANOCHAT_BASE_DIR": str(tmp_path), "SCRIPT": script}
        web = project.manifest["sources"]["web"]
        counts = [web["train_documents"], web["val_documents"]]
        assert str(counts) in shell(project, 'python -c "$SCRIPT"', **variables)


def test_a_second_tokenizer_holds_out_the_same_documents(project):
    other = train_tokenizer(r"\w+")
    path = project.write("other.json", other.to_str())
    shell(project, build(project, "A second tokenizer")["sh"], OTHER_TOKENIZER=str(path))
    second = Project(project.folder / "second")
    held_out = [ids for n in "01" for ids in second.documents(f"tokens/val/clean/val/web/{n}")]
    first = datasets.load_dataset(str(project.results / "datasets/clean"), streaming=True)
    assert held_out and other.decode_batch(held_out) == [row["text"] for row in first["validation"]]
    counts = second.manifest["sources"]["clean"]
    assert (counts["documents"], counts["val_documents"]) == (2000, len(held_out))


def test_a_copy_in_s3_can_be_fetched_and_built_on(project, s3_server, tmp_path):
    s3_server.client.create_bucket(Bucket="my-bucket")
    names = python(project, build(project, "Copying results to S3")["python"])
    other = Project(tmp_path / "other")
    names["s3"].get("my-bucket/run-1/results", str(other.results), recursive=True)
    assert other.hashes() == project.hashes()
    other.config = project.config | {"sources": {"web": {"frozen": True}}}
    assert other.build() == ["manifest/all"]
