import re
from collections import Counter

import datasets
import pytest

from corpus import expected_ids, jsonl, texts
from shardmill.errors import ShardmillError


def tokens_by_source(rows):
    tokens = Counter()
    for row in rows:
        tokens[row["source"]] += row["num_tokens"] + 1
    return tokens


def test_equal_weights_give_equal_tokens_not_rows_in_every_part(mixing):
    mixing.write("short/b/1.jsonl", jsonl(texts(20_000, 1, (1, 6))))
    mixing.write("long/b/1.jsonl", jsonl(texts(2000, 2, (60, 120))))
    mix = {"tokens": "0.3M", "weights": {"short": 1, "long": 1}, "parquet": True, "parts": 2}
    mixing.config["mixes"] = {"m": mix}
    mixing.build()
    rows = mixing.mix_rows()
    tokens, longest = tokens_by_source(rows), max(row["num_tokens"] for row in rows)
    assert all(abs(count - 150_000) <= longest for count in tokens.values())
    for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
        assert tokens_by_source(half)["long"] / tokens_by_source(half).total() == pytest.approx(
            0.5, abs=0.03
        )
    assert mixing.mix_documents() == expected_ids([row["text"] for row in rows])

    ledger = mixing.manifest["mixes"]["m"]
    assert ledger["weights"]["long"]["share_reached"] == tokens["long"] / tokens.total()
    assert ledger["weights"]["long"]["share_asked"] == 0.5
    subsets = ledger["splits"]["train"]["sources"]["short"]["subsets"]
    assert subsets["a"]["tokens"] + subsets["b"]["tokens"] == tokens["short"]


def test_documents_repeat_evenly_and_smaller_budgets_nest(mixing):
    weights = {"short/b": 1, "long": 4}
    budgets = {"s": 3000, "m": 10_000, "l": 25_000}
    mixing.config["mixes"] = {
        name: {"tokens": tokens, "weights": weights, "max_epochs": 4, "parquet": True}
        for name, tokens in budgets.items()
    }
    mixing.build()
    small, middle, large = (Counter(r["text"] for r in mixing.mix_rows(mix=m)) for m in budgets)
    assert small < middle < large
    epochs = mixing.manifest["mixes"]["l"]["weights"]["short/b"]["epochs"]
    assert epochs > 2
    assert {large[text] for text in mixing.rows["short", "b"]} == {int(epochs), int(epochs) + 1}
    assert not large.keys() & set(mixing.rows["short", "a"])


def test_a_budget_that_cannot_be_met_gives_the_largest_that_can(mixing):
    mix = {"tokens": "10B", "weights": {"short": 1, "long": 2}, "max_epochs": 2}
    mixing.config["mixes"] = {"m": mix}
    with pytest.raises(ShardmillError, match="short has") as error:
        mixing.build()
    mix["tokens"] = int(re.search(r"`tokens: (\d+)`", str(error.value))[1]) + 1
    with pytest.raises(ShardmillError, match="cannot be met"):
        mixing.build()
    mix["tokens"] -= 1
    mixing.build()
    assert mixing.manifest["mixes"]["m"]["weights"]["short"]["epochs"] == 2
    assert not (mixing.results / "mixes").exists()


def test_a_vanishing_weight_takes_nothing(mixing):
    mixing.config["mixes"] = {"m": {"tokens": 2000, "weights": {"short": 1e-320, "long": 1}}}
    mixing.build()
    assert list(mixing.manifest["mixes"]["m"]["splits"]["train"]["sources"]) == ["long"]


def test_val_is_the_sources_validation_whatever_the_weights(mixing, tmp_path, monkeypatch):
    mixing.config["validation"] = {"fraction": 0.1}
    mix = {"tokens": 2000, "weights": {"short": 1, "long": 0}, "parquet": True}
    mixing.config["mixes"] = {"m": mix}
    mixing.build()
    shards = (mixing.results / "tokens/val").rglob("*.bin")
    held_out = [ids for path in shards for ids in mixing.documents(path.with_suffix(""))]
    assert sorted(mixing.mix_documents("val")) == sorted(held_out)
    assert not [ids for ids in mixing.mix_documents() if ids in held_out]
    loaded = datasets.load_dataset(str(mixing.results / "mixes/m"), cache_dir=tmp_path / "cache")
    assert len(loaded["validation"]) == len(held_out) > 0

    documents = mixing.mix_documents()
    mix["parquet"] = False
    monkeypatch.setattr("shardmill.stages.mixes.picks.CHUNK_ROWS", 7)
    mixing.build()
    assert mixing.mix_documents() == documents
    assert not (mixing.results / "mixes/m").exists()
