"""Copies, against an oracle that computes the true Jaccard with sets."""

import json
import random
import re
from itertools import product

import numpy as np
import pyarrow.parquet as pq
import pytest

from corpus import expected_ids, jsonl, texts
from everything import clean_hashes
from project import job_counts
from shardmill.curate import clusters
from shardmill.curate.words import jaccard
from shardmill.errors import ShardmillError
from shardmill.stages.tokens.curation import match, plan, ranges, scan

LATIN = ["".join(letters) for letters in product("bdgkmsé", "aiouж", "lnrt", "aeio", "12x")]
CHINESE = [chr(point) for point in range(0x4E00, 0x5200)]
THAI = [chr(point) for point in (*range(0xE01, 0xE2F), 0xE31, 0xE34, 0xE48)]
UNSPACED = "\u0e00-\u0e7f\u4e00-\u9fff"


def grams(text):
    words = re.findall(f"[{UNSPACED}]|(?:(?![{UNSPACED}])[^\\W_]|\u0301)+", text.lower())
    return {tuple(words[start : start + 5]) for start in range(len(words) - 4)}


def true_jaccard(one, other):
    return len(grams(one) & grams(other)) / len(grams(one) | grams(other))


def prose(seed, words=100):
    return " ".join(random.Random(seed).choices(LATIN, k=words))


def build(project, *shards, **settings):
    for number, rows in enumerate(shards):
        project.write(f"data/{number}.jsonl", jsonl(rows))
    project.config |= {"dedup": settings or True, "validation": {"fraction": 0}}
    project.build()
    return dropped(project)


def dropped(project):
    files = sorted((project.results / "dropped").rglob("*.parquet"))
    return [row for file in files for row in pq.read_table(file).to_pylist()]


def pairs(rows):
    return [(row["row"], row["reason"].partition("_")[0], row["match_row"]) for row in rows]


@pytest.mark.parametrize(("words", "space"), [(LATIN, " "), (CHINESE, ""), (THAI, "")])
def test_planted_copies_go_from_0_9_and_stay_up_to_0_6(project, words, space):
    draw, originals, copies = random.Random(1), [], []
    for _ in range(1500):
        own = draw.choices(words, k=draw.choice([8, 25, 66, 70, 200, 1000]))
        originals.append(space.join(own))
        for _ in range(int(len(own) * draw.choice([0.003, 0.008, 0.06, 0.1]) + draw.random())):
            own[draw.randrange(len(own))] = draw.choice(words)
        copies.append(f"{space.join(own).upper()}!")
    gone = {row["row"]: row for row in build(project, originals, copies)}
    truth = list(map(true_jaccard, originals, copies))
    close = [number for number, own in enumerate(truth) if own >= 0.9]
    far = [number for number, own in enumerate(truth) if own <= 0.6]
    assert min(len(close), len(far)) > 300
    assert sum(n in gone for n in close) >= 0.99 * len(close)
    assert not gone.keys() & set(far)
    for number, row in gone.items():
        assert (row["file"], row["match_row"]) == ("data/1.jsonl", number)
        assert row["similarity"] == pytest.approx(truth[number], abs=0.11)
    assert list(map(jaccard, map(str.encode, originals), map(str.encode, copies))) == truth


def test_templates_licences_numbers_marks_and_symbols_make_no_copies(project):
    draw, licence = random.Random(2), prose("licence", 150)
    rows = [f"{licence} {prose(number, 55)}" for number in range(2000)]
    assert true_jaccard(*rows[:2]) == pytest.approx(0.57, abs=0.01)
    sums = "Tom has {} apples and buys {} more, so how many apples does he have in all? He has {}."
    rows += [sums.format(a, b, a + b) for a in range(40) for b in range(40, 80)]
    rows += ["a b c d e f", "a b c\u0301 d e f", "one two", "One two"]
    rows += ["the same five words here " + "".join(draw.choices("+-<>[].", k=500)) for _ in "ab"]
    planted = [f"{row} more" for row in rows[:2000:10]]
    found = build(project, rows, planted)
    assert {row["file"] for row in found} == {"data/1.jsonl"} and len(found) >= 198


def test_near_copies_that_are_more_than_there_are_tags_all_go(project, monkeypatch):
    monkeypatch.setattr(scan, "TAG_BITS", 9)
    monkeypatch.setattr(match, "_TAG", np.uint64(9))
    monkeypatch.setattr(match, "TAG_BITS", 9)
    assert len(build(project, [f"{prose(0, 40)} {number}" for number in range(8000)])) == 7999


def test_no_chain_of_matches_drops_a_row(project):
    words = prose(3, 80).split()
    drifting = [" ".join(words[start : start + 60]) for start in range(0, 20, 4)]  # 0.87 apart
    found = build(project, [*drifting, drifting[1], drifting[2]])
    assert pairs(found) == [(1, "near", 0), (3, "near", 2), (5, "near", 0), (6, "exact", 2)]
    assert [row["copies"] for row in found] == [3, 3, 3, 3]


def test_the_result_does_not_depend_on_partitions_passes_or_threads(project, monkeypatch):
    draw = random.Random(4)
    pages = [prose(number) for number in range(60)]
    rows = [draw.choice(pages) + draw.choice(["", "", " a", " b c"]) for _ in range(900)]
    rows += [f"{pages[0]} {number}" for number in range(100)]
    found = build(project, rows[:300], [], rows[300:])
    assert project.manifest["sources"]["web"]["documents"] == 60
    assert project.manifest["dedup"]["largest_clusters"][0]["copies"] > 100
    monkeypatch.setattr(plan, "PARTITION_BYTES", 100_000)
    monkeypatch.setattr(ranges, "HELD_RECORDS", 100)
    monkeypatch.setattr(match, "_COMPARED_ROWS", 7)
    monkeypatch.setattr(scan, "RUN_ROWS", 1)
    whole = project.hashes()
    (project.results / ".shardmill/receipts/scan/web/2.json").unlink()
    assert sum(job.startswith("match_rows") for job in project.build(threads=2)) == 8
    assert dropped(project) == found and project.hashes() == whole


def test_a_new_shard_is_scanned_alone_and_only_changed_verdicts_are_tokenized(project):
    build(project, [prose(0)], [prose(1), prose(2)], [prose(3), prose(0)])
    project.write("data/00.jsonl", jsonl([prose(4), prose(2)]))
    project.build()
    worked = sorted(job for job in project.worked if job.startswith(("scan", "tokenize")))
    assert worked == ["scan/web/00", "tokenize/web/00", "tokenize/web/1"]
    assert project.hashes() == clean_hashes(project) and project.build() == []


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, {"a": 1, "b": 0}),
        ({"sources": ["b", "a"]}, {"a": 0, "b": 1}),
        ({"sources": "b"}, {"a": 4, "b": 1}),
        ({"within": "source"}, {"a": 1, "b": 1}),
        ({"within": "subset"}, {"a": 2, "b": 2}),
        ({"near": False}, {"a": 2, "b": 0}),
    ],
)
def test_settings(project, settings, kept):
    for source, subset in product("ab", "xy"):
        project.write(f"{source}/{subset}.jsonl", jsonl([prose(0), f"{prose(0)}."]))
    project.config["sources"] = {name: {"files": f"{name}/{{subset}}.jsonl"} for name in "ab"}
    build(project, **settings)
    assert {name: own["documents"] for name, own in project.manifest["sources"].items()} == kept


def test_verdicts_hold_in_every_output_and_every_command(project):
    pages = [prose(number) for number in range(30)]
    project.write("old.jsonl", jsonl(pages[:10]))
    project.write("raw.jsonl", jsonl([*pages[15:], ""]))
    project.write("data/a.jsonl", jsonl([f"{page} end" for page in pages[5:20]]))
    project.config["sources"] |= {
        n: {"files": f"{n}.jsonl", "tokenize": False} for n in ("old", "raw")
    }
    project.config["dedup"] = {"sources": ["old", "web", "raw"]}
    project.config["validation"] = {"fraction": 0}
    whole = {"train": {"*": 1.0}}
    project.config["mixes"] = {"all": {"slices": {"web": whole, "raw": whole}}}
    assert "near copies" in project.snakemake()
    kept = [f"{page} end" for page in pages[10:20]]
    assert project.documents("tokens/train/web/a") == expected_ids(kept)
    mixed = pq.read_table(project.results / "mixes/all/train")["text"].to_pylist()
    assert sorted(mixed) == sorted(kept + pages[20:])
    assert project.manifest["dedup"]["overlap"] == {"web": {"old": 5}, "raw": {"web": 5}}
    assert [row["reason"] for row in dropped(project)].count("empty") == 1
    assert "Overlap between sources" in (project.results / "report.html").read_text()
    said = project.shardmill("locate", "--file", "raw.jsonl", "--row", "1")
    assert "near_duplicate.\nIt matches row 11 of data/a.jsonl (web) by " in said
    assert "hold 2 copies" in project.shardmill("locate", "--file", "old.jsonl", "--row", "5")
    assert json.loads(project.shardmill("verify", "--json"))["checked"]["dropped_rows"] == 10
    assert "before `dedup`" in project.shardmill("preview")
    assert not job_counts(project.snakemake("-n"))

    project.config["dedup"] = False
    project.build()
    assert len(project.documents("tokens/train/web/a")) == 15
    project.shardmill("clean", "--delete")
    assert not dropped(project)


def test_verify_finds_a_row_that_was_dropped_for_no_match(project, monkeypatch):
    def add(self, matches, real=clusters.Clusters.add):
        matches["earlier"] = 0
        real(self, matches)

    monkeypatch.setattr(clusters.Clusters, "add", add)
    build(project, [prose(0), prose(1), f"{prose(1)} x"])
    assert "row 0 of data/0.jsonl, which is no match" in project.shardmill("verify", fails=True)


def test_chats_are_compared_by_their_turns(project):
    def chat(system, *turns):
        said = zip(("system", "user", "assistant"), (system, *turns), strict=True)
        return {"chat": [{"role": role, "content": content} for role, content in said]}

    template = prose("t", 400) + "{% for m in messages %} {{ m.role }}: {{ m.content }}{% endfor %}"
    project.config["tokenizer"]["chat_template"] = str(project.write("chat.jinja", template))
    project.config["sources"]["web"]["messages"] = "chat"
    rows = [chat(prose("s", 400), prose(n, 10), prose(-n - 1, 10)) for n in (10, 20, 10)]
    rows.append(chat("Be brief.", prose(20, 10), prose(-21, 10)))
    project.write("data/0.jsonl", "\n".join(map(json.dumps, rows)))
    assert pairs(build(project)) == [(2, "exact", 0), (3, "near", 1)]


def test_a_transform_that_gives_other_texts_the_second_time_stops_the_build(project):
    project.write("rows.py", "import os\ndef text(row):\n    return os.urandom(8).hex()")
    project.config["sources"]["web"]["transform"] = "rows.py:text"
    with pytest.raises(ShardmillError, match="other texts than when it was scanned"):
        build(project, texts(3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"near": 80}, "from 0.5 to 1"), ({"sources": ["wbe"]}, "has `wbe`. Name each")],
)
def test_mistaken_settings(project, settings, message):
    with pytest.raises(ShardmillError, match=message):
        build(project, texts(3), **settings)
