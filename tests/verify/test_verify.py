"""Sound builds, missing records and sources, the command, and --repair."""

import json
import shutil

import pytest
from tokenizers import AddedToken

from corpus import EOS, jsonl, texts, train_tokenizer
from project import job_counts
from servers import Server, Website
from shardmill.inspect.verify import repair

SHARD = "tokens/train/web/0.bin"


def flip(path):
    content = path.read_bytes()
    path.write_bytes(bytes([content[0] ^ 1]) + content[1:])


@pytest.mark.parametrize(
    "settings", [{}, {"eos": False}, {"bos": EOS}, {"parse_special_tokens": True}, {"wide": True}]
)
def test_a_sound_build_passes_without_the_fast_engine(project, verify, monkeypatch, settings):
    tokenizer = train_tokenizer()
    if settings == {"wide": True}:
        tokenizer.add_tokens([AddedToken(f"<{n}>", normalized=False) for n in range(65_100)])
        settings = {"engine": "tokenizers"}
    project.write("tok.json", tokenizer.to_str())
    project.write("data/2.jsonl", jsonl([f"a{EOS}b <65099>", " "]) + b"broken\n")
    project.write("data/3.jsonl", "")
    project.write(
        "chat.jinja", "{% for m in messages %}{{ m.content }}{{ eos_token }}\n{% endfor %}"
    )
    chats = [[{"role": "user", "content": text}] * 2 for text in [*texts(20), EOS]]
    project.write("chats.jsonl", jsonl(chats, "chat"))
    project.config["tokenizer"] |= settings | {"chat_template": "chat.jinja"}
    project.config["sources"]["chat"] = {"files": "chats.jsonl", "messages": "chat"}
    project.config |= {"validation": {"fraction": 0.1}, "bad_rows": "skip"}
    project.config["mixes"] = {"m": {"slices": {"web": {"train": 1}, "chat": {"train": 1}}}}
    project.config["datasets"] = {"d": {"format": "megatron", "from": "m"}, "e": {"format": "llmc"}}
    project.build()
    monkeypatch.setattr("fastokens.Tokenizer", None)
    audit = verify()
    assert (audit.bad, audit.unchecked) == ({}, [])
    assert audit.counts["retokenized"] == audit.counts["documents"] > 250


def test_sources_that_are_gone_or_changed_are_mentioned_and_fail_nothing(project, verify):
    project.build()
    (project.folder / "data/0.jsonl").unlink()
    project.write("data/1.jsonl", jsonl(texts(61, 7)))
    audit = verify()
    assert not audit.bad and not audit.counts["retokenized"]
    gone, changed = audit.unchecked
    assert "not reachable from here: data/0.jsonl" in gone and "1.jsonl has changed" in changed


def test_a_download_is_checked_while_it_is_kept(project, verify):
    server = Server(Website())
    server.app.files["a.jsonl"] = jsonl(texts(20))
    project.config["sources"]["web"]["files"] = f"{server.url}/a.jsonl"
    project.build()
    server.stop()
    assert verify().counts["retokenized"] == 20
    flip(download := project.results / ".shardmill/downloads/web/a.jsonl")
    assert list(verify().bad) == [".shardmill/downloads/web/a.jsonl"]
    download.unlink()
    audit = verify()
    assert not audit.bad and "not reachable" in audit.unchecked[0]


@pytest.mark.parametrize("lost", ["manifest.json", ".shardmill"])
def test_either_the_manifest_or_the_receipts_find_a_bad_file(project, verify, lost):
    project.build()
    shutil.move(project.results / lost, project.folder / "aside")
    flip(project.results / SHARD)
    assert len(bad := verify().bad) == 2 and SHARD in bad


def test_repair_rebuilds_only_what_was_altered(project, verify):
    project.config["datasets"] = {"d": {"format": "llmc"}}
    project.build()
    before = project.hashes()
    flip(project.results / SHARD)
    stray = project.write("results/datasets/d/train/mine.bin", "")
    assert repair(verify()) == [f"results/{SHARD}"] and stray.exists()
    stray.unlink()
    assert project.build() == ["tokenize/web/0", "manifest/all"]
    assert project.hashes() == before and not verify().bad


def test_repair_also_rebuilds_what_was_made_from_a_wrong_file(project, verify, rewrite):
    project.config["datasets"] = {"d": {"format": "llmc"}}
    project.build()
    before = project.hashes()
    rewrite(SHARD, lambda content: b"\7\0" + content[2:])
    repair(verify())
    assert {"tokenize/web/0", "join/d/all/0"} < set(ran := project.build())
    assert "tokenize/web/1" not in ran and project.hashes() == before


def test_repair_keeps_a_file_that_cannot_be_made_again(project, verify):
    project.build()
    flip(project.results / SHARD)
    (project.folder / "data/0.jsonl").unlink()
    assert repair(verify()) == [] and (project.results / SHARD).exists()


def test_the_command_with_snakemake(project):
    assert "there is no build" in project.shardmill("verify", fails=True)
    project.snakemake()
    assert project.shardmill("verify").endswith("The build is sound.\n")
    flip(project.results / SHARD)
    facts = json.loads(project.shardmill("verify", "--json", fails=True))
    assert [problem["file"] for problem in facts["problems"]] == [f"results/{SHARD}"]
    lock = project.write(".snakemake/locks/0.input.lock", "")
    assert "a build is running" in project.shardmill("verify", "--repair", fails=True)
    lock.unlink()
    assert "Marked 1 of 1" in project.shardmill("verify", "--repair", fails=True)
    assert job_counts(project.snakemake()) == {"tokenize": 1, "manifest": 1}
    project.shardmill("verify")
