"""Each fault that `verify` claims to find, one at a time. It must name that file and no other."""

import io
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import normalizers

from corpus import EOS, jsonl, texts, train_tokenizer
from shardmill.inspect.verify import repair

SHARD, VERDICTS = "tokens/train/web/0", ".shardmill/rows/web/0.fates"
PART, ORIGINS = "mix-tokens/m/train/part-00000", ".shardmill/origins/m/train/part-00000.origins"
PARQUET = "mixes/m/train/part-00000.parquet"
BUDGET = {"tokens": 2000, "weights": {"web": 1}, "parquet": True}
SLICES = {"slices": {"web": {"shards": 2, "train": 1, "test": 0.25}}}


def put(offset, layout, *values):
    def change(content):
        struct.pack_into(layout, edited := bytearray(content), offset, *values)
        return edited

    return change


def assert_names(audit, name, cause):
    assert list(audit.bad) == [name] and cause in audit.bad[name], audit.bad


def test_any_file_that_is_changed_cut_or_gone(project, verify):
    project.config["mixes"] = {"m": BUDGET}
    project.config["datasets"] = {
        "hf": {"format": "huggingface", "context_length": 32, "from": "m"},
        "meg": {"format": "megatron"},
    }
    export = {"megatron": f"results/{SHARD}", "tokenizer": "tok.json", "batch_size": 8}
    project.config["exports"] = {"x": export}
    project.build()
    sound = verify()
    assert (sound.bad, sound.unchecked) == ({}, [])
    names = {path.removeprefix("results/") for path in sound.expected}
    assert names > {*project.hashes(), VERDICTS, ORIGINS}
    for number, name in enumerate(sorted(names)):
        content = (path := project.results / name).read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        assert_names(verify(0), name, "content has changed")
        path.unlink() if number % 2 else path.write_bytes(content[:-2])
        assert_names(verify(0), name, "missing" if number % 2 else "bytes")
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("ending", "change", "cause"),
    [
        (".idx", put(0, "c", b"X"), "not a Megatron index"),
        (".idx", lambda content: content[:100], "cut short"),
        (".idx", put(34, "<i", 1), "offsets and lengths disagree"),
        (".idx", put(34 + 4 * 54 + 8, "<q", 2), "offsets and lengths disagree"),
        (".idx", put(34 + 4 * 53, "<i", 1000), "does not match"),
        (".idx", put(-8, "<q", 0), "table of documents"),
        (".idx", lambda content: content + b"\0", "table of documents"),
        (".bin", put(4, "<H", 60000), "document 0 has an id outside the vocabulary"),
        (".bin", put(0, "<H", 99), "document 0 does not start with BOS"),
        (".bin", put(-2, "<H", 99), "document 53 does not end with EOS"),
        (".bin", put(4, "<H", 0), "document 0 has a BOS or EOS inside"),
        (".bin", put(-4, "<H", 3), "document 53 does not have the ids of row 58 of data/0.jsonl"),
    ],
)
def test_a_token_shard_that_was_written_wrong(project, verify, rewrite, ending, change, cause):
    project.write("tok.json", train_tokenizer(specials=(EOS, "<s>")).to_str())
    project.config["tokenizer"]["bos"] = "<s>"
    project.build()
    rewrite(SHARD + ending, change)
    assert_names(verify(1000 if "row" in cause else 0), SHARD + ending, cause)


@pytest.mark.parametrize(
    ("settings", "pattern", "change", "cause"),
    [
        ({"format": "llmc"}, "*.bin", put(8, "<i", 5), "its header"),
        ({"format": "llmc"}, "*.bin", put(1026, "<H", 7), "does not hold the tokens"),
        ({"format": "llmc"}, "*.bin", lambda content: content[:-2], "does not hold the tokens"),
        ({"format": "megatron"}, "*.bin", put(2, "<H", 7), "does not hold the tokens"),
        ({"format": "megatron"}, "*.idx", put(34, "<i", 1), "offsets and lengths disagree"),
        ({"format": "megatron"}, "blend.txt", lambda content: content * 2, "does not list"),
        ({"format": "huggingface"}, "*.arrow", put(-16, "<i", 7), "does not hold the tokens"),
        ({"format": "huggingface"}, "*.arrow", lambda content: content[:-99], "Expected"),
        ({"format": "huggingface"}, "state.json", lambda c: c.replace(b"data-", b"x"), "not list"),
        ({"format": "litdata"}, "*.bin", put(4, "<I", 0), "its header"),
        ({"format": "litdata"}, "*.bin", put(-4, "<i", 7), "does not hold the tokens"),
        ({"format": "litdata"}, "index.json", lambda c: c.replace(b"chunk-", b"x"), "not list"),
    ],
)
def test_a_dataset_that_was_written_wrong(
    project, verify, rewrite, settings, pattern, change, cause
):
    packed = {
        "huggingface": {"context_length": 32},
        "litdata": {"context_length": 32, "blocks_per_chunk": 9},
    }
    project.config["datasets"] = {
        "d": settings
        | packed.get(settings["format"], {"tokens_per_file": 999})
        | {"max_tokens": 40}
    }
    project.build()
    assert not verify(0).bad
    name = f"datasets/d/train/{max((project.results / 'datasets/d/train').glob(pattern)).name}"
    rewrite(name, change)
    assert_names(verify(0), name, cause)


def plant_validation(project, rewrite, prefix):
    """Put a validation document in place of a training document of the same length."""
    held_out = {len(ids): ids for ids in project.documents("tokens/val/web/1")}
    documents = project.documents(prefix)
    number = next(n for n, ids in enumerate(documents) if len(ids) in held_out)
    documents[number] = held_out[len(documents[number])]
    rewrite(f"{prefix}.bin", lambda _: np.concatenate(documents).astype("<u2").tobytes())
    return number


@pytest.mark.parametrize("prefix", [SHARD, PART])
@pytest.mark.parametrize("reachable", [True, False])
def test_a_validation_text_in_train(project, verify, rewrite, prefix, reachable):
    project.config |= {"validation": {"fraction": 0.2}, "mixes": {"m": BUDGET}}
    project.build()
    number = plant_validation(project, rewrite, prefix)
    if not reachable:
        (project.folder / "data").rename(project.folder / "gone")
    assert_names(verify(0), f"{prefix}.bin", f"document {number} is a validation document")


def test_copies_on_both_sides_are_no_leak_under_every(project, verify):
    project.write("data/2.jsonl", jsonl(["the same"] * 30))
    project.build()
    assert not verify().bad


def test_texts_that_differ_only_before_a_normalizer_are_no_leak(project, verify):
    tokenizer = train_tokenizer()
    tokenizer.normalizer = normalizers.Lowercase()
    project.write("tok.json", tokenizer.to_str())
    project.write("data/2.jsonl", jsonl([*texts(40), *map(str.upper, texts(40))]))
    project.config["validation"] = {"fraction": 0.3}
    project.build()
    audit = verify(0)
    assert not audit.bad and not audit.unchecked and audit.counts["retokenized"]
    (project.folder / "data/2.jsonl").unlink()
    audit = verify(0)
    assert not audit.bad and any("web/2.bin is a leak" in note for note in audit.unchecked)


@pytest.mark.parametrize(
    ("validation", "sample", "change", "cause"),
    [
        (
            {"every": 10},
            0,
            put(8, "2B", 1, 0),
            "row 8 of data/0.jsonl is on the wrong side of `every: 10`",
        ),
        ({"every": 10}, 0, put(0, "B", 2), "that were counted"),
        ({"fraction": 0.3}, 1000, lambda rows: rows[1:] + rows[:1], "not split as it says"),
    ],
)
def test_rows_with_the_wrong_verdict(project, verify, rewrite, validation, sample, change, cause):
    project.config["validation"] = validation
    project.build()
    rewrite(VERDICTS, change)
    assert_names(verify(sample), VERDICTS, cause)


def test_held_out_rows_in_a_mix(project, verify, rewrite):
    project.config["mixes"] = {"m": SLICES}
    project.build()
    assert not verify().bad
    rewrite(ORIGINS, put(12, "<iq", 1, 19))
    assert_names(verify(0), f"{PART}.bin", "1, row 19 of data/1.jsonl, is held out for validation")
    test = (project.results / ORIGINS.replace("train", "test")).read_bytes()
    rewrite(ORIGINS, put(12, "12s", test))
    assert_names(verify(0), f"{PART}.bin", "is also in the mix's test split")
    rewrite(ORIGINS, put(0, "<i", 2))
    assert_names(verify(), ORIGINS, "a shard that the mix does not draw on")


def test_a_mix_whose_tokens_are_not_its_rows(project, verify, rewrite):
    project.config["sources"]["web"]["tokenize"] = False
    project.config["mixes"] = {"m": SLICES | {"parquet": False}}
    project.build()
    rewrite(f"{PART}.bin", put(0, "<H", 7))
    assert_names(verify(), f"{PART}.bin", "document 0 does not have the ids of row")


@pytest.mark.parametrize("cause", ["rows", "is a validation text", "is not the text"])
def test_a_mix_with_the_wrong_text(project, verify, rewrite, cause):
    project.config |= {"validation": {"fraction": 0.2}, "mixes": {"m": BUDGET}}
    project.build()
    own = pq.read_table(project.results / PARQUET)["text"].to_pylist()
    held_out = pq.read_table(project.results / PARQUET.replace("train", "val"))["text"][0].as_py()
    wrong = {"rows": own[1:], "is a validation text": [*own[:-1], held_out]}.get(cause, own[::-1])
    pq.write_table(pa.table({"text": wrong}), file := io.BytesIO())
    rewrite(PARQUET, lambda _: file.getvalue())
    assert_names(verify(), PARQUET, cause)


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        ("manifest.json", "sources web train_tokens", "its sources and the receipts disagree"),
        ("manifest.json", "datasets d train tokens", "its datasets and the receipts disagree"),
        ("manifest.json", f"files {SHARD}.bin bytes", "its files and the receipts disagree"),
        ("tokenize/web/0", "stats rows", "the counts of web/0 do not balance"),
        ("gather/m/train/part-00000", "stats train tokens", "the counts of m/train do not balance"),
        ("join/d/all/0", "stats parts 0 files 0 tokens", "datasets/d/train do not balance"),
    ],
)
def test_a_count_that_is_off_by_one(project, verify, rewrite, name, keys, cause):
    project.config |= {"mixes": {"m": BUDGET}, "datasets": {"d": {"format": "llmc"}}}
    project.build()

    def change(content):
        *outer, last = keys.split()
        record = inner = json.loads(content)
        for key in outer:
            inner = inner[int(key) if key.isdigit() else key]
        inner[last] += 1
        return json.dumps(record).encode()

    name = name if name == "manifest.json" else f".shardmill/receipts/{name}.json"
    rewrite(name, change)
    assert cause in (audit := verify()).bad[name]
    repair(audit)
    project.build()
    assert not verify().bad


@pytest.mark.parametrize(
    "name", ["datasets/d/train/old.bin", "mixes/m/old/x", "mix-tokens/m/val/x", "tokens/val/web/x"]
)
def test_a_stray_file(project, verify, name):
    project.config |= {"mixes": {"m": BUDGET}, "datasets": {"d": {"format": "llmc"}}}
    project.build()
    for path in (name, "datasets/d/train/cache-0a1b.arrow", "datasets/unnamed/x", "notes.txt"):
        project.write(f"results/{path}", "")
    assert_names(verify(), name, "no part of this build")


def test_any_receipt_that_is_damaged(project, verify):
    project.config |= {"mixes": {"m": SLICES}, "datasets": {"d": {"format": "llmc", "from": "m"}}}
    project.build()
    for path in sorted((project.results / ".shardmill/receipts").rglob("*.json")):
        content = path.read_bytes()
        path.write_bytes(content[:-5])
        assert_names(verify(4), str(path.relative_to(project.results)), "missing or damaged")
        path.write_bytes(content)
