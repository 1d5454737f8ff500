"""Labels and packing in builds."""

import json
from collections import Counter
from itertools import accumulate, groupby

import datasets
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, trainers

from corpus import jsonl, rows_as_jsonl, texts
from shardmill.errors import ShardmillError
from shardmill.stages.datasets import rows as packing


def rows_of(project):
    return list(datasets.load_from_disk(project.results / "datasets/sft/train"))


def documents_of(project):
    """Each as its ids and its labels."""
    found = []
    for row in rows_of(project):
        edges = list(accumulate(row.get("seq_lengths", [len(row["labels"])]), initial=0))
        assert edges[-1] == len(row["input_ids"]) == len(row["labels"])
        cuts = map(slice, edges, edges[1:])
        found += [(row["input_ids"][cut], row["labels"][cut]) for cut in cuts]
    return found


def learnt(project):
    """The stretches with loss, as text."""
    decode, found = Tokenizer.from_file(str(project.folder / "tok.json")).decode, []
    for ids, labels in documents_of(project):
        assert all(label in (own, -100) for own, label in zip(ids, labels, strict=True))
        runs = groupby(labels, lambda label: label >= 0)
        found += [decode(list(run), skip_special_tokens=False) for kept, run in runs if kept]
    return found


def answers(project):
    return [f"{chat[1]['content']}</s>" for chat in project.chats]


@pytest.mark.parametrize("kind", ["best_fit", "none"])
def test_chats_stay_whole_and_plain_documents_are_cut(project, kind, monkeypatch):
    monkeypatch.setattr(packing, "WINDOW_TOKENS", 1500)
    monkeypatch.setattr(packing, "WINDOW_ROWS", 1)
    user, long = project.chats[0][0], texts(1, words=(150, 150))[0]
    unusable = [[user], [user, project.chats[0][1] | {"weight": 0}]]
    unusable.append([user, {"role": "assistant", "content": long}])
    project.write("chats.jsonl", jsonl([*unusable, *project.chats], "messages"))
    project.write("plain.jsonl", jsonl([long]))
    project.config["sources"]["plain"] = {"files": "plain.jsonl"}
    project.config["datasets"]["sft"]["packing"] = kind
    project.build()

    (whole,), chats = (project.documents(f"tokens/train/{n}/{n}") for n in ("plain", "chats"))
    pieces = [whole[start : start + 128] for start in range(0, len(whole), 128)]
    found = documents_of(project)
    assert len(pieces) > 1 and sorted(ids for ids, _ in found) == sorted(chats[3:] + pieces)
    assert all(labels == ids for ids, labels in found if ids in pieces)
    assert not Counter(answers(project)) - Counter(learnt(project))
    assert len(learnt(project)) == 80 + len(pieces)
    rows, ledger = rows_of(project), project.manifest["datasets"]["sft"]["train"]
    assert ledger["dropped"] == {"no_loss": 2, "too_long": 1}
    assert ledger["loss_tokens"] == sum(label >= 0 for row in rows for label in row["labels"])
    assert ledger["fill"] == ledger["tokens"] / (128 * len(rows))
    assert max(len(row["labels"]) for row in rows) <= 128
    if kind == "none":
        assert [ids for ids, _ in found] == chats[3:] + pieces and "seq_lengths" not in rows[0]
    else:
        longest = [row["seq_lengths"][0] for row in rows[:10]]
        assert ledger["fill"] > 0.85 and sorted(longest) not in (longest, longest[::-1])


@pytest.mark.parametrize("kind", ["best_fit", "none", "concat"])
def test_verify_locate_and_preview(project, kind):
    project.config["datasets"]["sft"] |= {"packing": kind, "labels": True}
    assert f"⟦{answers(project)[0].splitlines()[0]}" in project.shardmill("preview")
    project.build()
    assert "The build is sound" in project.shardmill("verify")
    sample = json.loads(project.shardmill("locate", "sft", "--sample", "7", "--json"))
    row = rows_of(project)[7]
    assert (sample["ids"], sample["labels"]) == (row["input_ids"], row["labels"])
    place = ["--file", "chats.jsonl", "--row", str(sample["documents"][-1]["row"]), "--json"]
    assert (
        7 in json.loads(project.shardmill("locate", "sft", *place))["rows"][0]["in"][0]["samples"]
    )


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("shardmill.stages.datasets.rows.labels_of", "does not hold the tokens of the shards"),
        ("shardmill.tokenizer.turns.is_learnt", "lacks the mask of row"),
    ],
)
def test_verify_finds_wrong_labels(project, monkeypatch, target, message):
    monkeypatch.setattr(target, lambda own, *_: own)
    project.write("chat.jinja", "{% for m in messages %}<|turn|>\n{{ m.content }}</s>{% endfor %}")
    project.write("chats.jsonl", jsonl([[*own, *own] for own in project.chats], "messages"))
    if "turns" in target:
        monkeypatch.setattr(target, lambda message: message["content"] != "qz0cx")
    project.build()
    assert message in project.shardmill("verify", fails=True)


@pytest.mark.parametrize("tokenize", [True, False])
def test_the_mask_passes_through_a_mix_and_a_new_weight_reaches_it(project, tokenize):
    project.write("plain.jsonl", jsonl(["plain"]))
    project.config["sources"]["plain"] = {"files": "plain.jsonl"}
    project.config["sources"]["chats"]["tokenize"] = tokenize
    project.config["mixes"] = {"m": {"slices": {"chats": {"train": 1}, "plain": {"train": 1}}}}
    project.config["datasets"]["sft"]["from"] = "m"
    project.build()
    assert sorted(learnt(project)) == sorted([*answers(project), "plain</s>"])
    assert "The build is sound" in project.shardmill("verify")
    project.chats[0][1]["weight"] = 0
    project.write("chats.jsonl", jsonl(project.chats, "messages"))
    project.build()
    assert sorted(learnt(project)) == sorted([*answers(project)[1:], "plain</s>"])


def test_prompts_and_completions(project):
    rows = [{"q": "größe </s>?", "a": "the mill"}, {"q": "x", "a": ""}, {"q": "", "a": "水車"}]
    project.write("qa.jsonl", rows_as_jsonl(rows))
    earlier = [*project.chats[0], project.chats[1][0]]
    project.write("lists.jsonl", rows_as_jsonl([{"q": earlier, "a": project.chats[1][1:]}]))
    project.write("rows.py", "def pair(row):\n    return {'prompt': 'a', 'completion': ' stone'}\n")
    project.config["sources"] = {
        "a": {"files": "qa.jsonl", "prompt": "Q: {q}\nA:", "completion": " {a}"},
        "b": {"files": "lists.jsonl", "prompt": "q", "completion": "a"},
        "c": {"files": "lists.jsonl", "transform": "rows.py:pair"},
    }
    project.config["datasets"]["sft"] = {"format": "huggingface", "packing": "none"}
    project.build()
    assert learnt(project) == [" the mill</s>", " 水車</s>", answers(project)[1], " stone</s>"]
    assert documents_of(project)[0][0].count(0) == 1  # the prompt's </s> stays text
    assert project.manifest["datasets"]["sft"]["train"]["dropped"] == {"no_loss": 1}
    assert "The build is sound" in project.shardmill("verify")


@pytest.mark.parametrize("lossy", [False, True])
def test_a_tokenizer_that_adds_spaces_or_changes_the_text(project, lossy):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    if lossy:
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.Lowercase()])
    specials = [AddedToken("</s>", rstrip=lossy), "<|turn|>", "<unk>"]
    trainer = trainers.BpeTrainer(vocab_size=90, special_tokens=specials, show_progress=False)
    tokenizer.train_from_iterator([*texts(99), "A user assistant"], trainer)
    project.write("tok.json", tokenizer.to_str())
    project.write("chats.jsonl", jsonl([[*own, *own] for own in project.chats], "messages"))
    project.config["datasets"]["sft"] = {"format": "huggingface", "packing": "none"}
    project.build()
    for (user, answer), (ids, labels) in zip(project.chats, documents_of(project), strict=True):
        before, said = (
            f"<|turn|>user\n{user['content']}</s>\n<|turn|>assistant\n",
            answer["content"],
        )
        encoding = tokenizer.encode(f"{before}{said}</s>\n" * 2)
        start, period = len(before), len(before + said) + 5
        spans = [(at + start, at + period - 1) for at in (0, period)]
        overlaps = [
            any(a < stop and start < b for a, b in spans) for start, stop in encoding.offsets
        ]
        assert (ids, [label >= 0 for label in labels]) == (encoding.ids, overlaps)


def test_a_template_with_no_end_of_turn_needs_the_tag_but_only_for_labels(project):
    plain = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    project.write("chat.jinja", plain)
    project.config["bad_rows"] = "skip"
    with pytest.raises(ShardmillError, match="no token after the assistant's turn. Put a copy"):
        project.build()
    tagged = "{% if loop.last %}{% generation %}{{ m.content }}{% endgeneration %}"
    tagged += "{% else %}{{ m.content }}{% endif %}"
    project.write("chat.jinja", plain.replace(" {{ m.content }}\n", f"\n{tagged}"))
    project.build()
    assert sorted(learnt(project)) == sorted(answers(project))
    project.write("chat.jinja", plain)
    project.config["datasets"]["sft"] = {"format": "huggingface", "context_length": 64}
    project.build()
    assert list(rows_of(project)[0]) == ["input_ids"] and not list(project.results.rglob("*.mask"))


@given(st.lists(st.integers(1, 20), min_size=1, max_size=60))
def test_best_fit_uses_no_more_rows_than_the_textbook_way(sizes):
    spaces = []
    for size in sorted(sizes, reverse=True):
        space = min((space for space in spaces if space >= size), default=20)
        if space in spaces:
            spaces.remove(space)
        spaces.append(space - size)
    order, counts = packing._best_fit(np.array(sizes), 20)
    totals = np.add.reduceat(np.array(sizes)[order], np.cumsum(counts) - counts)
    assert sorted(order) == list(range(len(sizes)))
    assert sorted(20 - totals) == sorted(spaces)
