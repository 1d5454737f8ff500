import datasets
import pytest

from corpus import expected_ids, jsonl
from project import job_counts
from shardmill.errors import ShardmillError

SLICES = {
    "short": {"shards": 4, "shard_index": [2, 0], "train": {"b": 1, "a": 0.5}},
    "long": {"shards": 7, "shard_index": 1, "train": {"a": 0.3}, "test": {"b": 1}},
}


def cut_with_datasets(rows, split, seed):
    cuts = []
    for source, settings in SLICES.items():
        for subset, fraction in settings.get(split, {}).items():
            whole = datasets.Dataset.from_list(
                [
                    {"text": text, "source": source, "subset": subset}
                    for text in rows[source, subset]
                ]
            ).shuffle(seed=seed)
            indices = settings["shard_index"]
            for index in indices if isinstance(indices, list) else [indices]:
                cuts.append(whole.shard(int(settings["shards"] / fraction), index, contiguous=True))
    mixed = datasets.concatenate_datasets(cuts).shuffle(seed=seed).to_list()
    return [row | {"num_tokens": len(expected_ids([row["text"]])[0]) - 1} for row in mixed]


def test_the_rows_and_order_are_those_of_datasets(mixing, tmp_path):
    mixing.config["sources"]["long"]["tokenize"] = False
    mixing.config["mixes"] = {"m": {"slices": SLICES, "seed": 7, "parts": 3}}
    assert job_counts(mixing.snakemake())["count_rows"] == 4
    loaded = datasets.load_dataset(str(mixing.results / "mixes/m"), cache_dir=tmp_path / "cache")
    for split in ("train", "test"):
        assert loaded[split].to_list() == cut_with_datasets(mixing.rows, split, seed=7)
        assert mixing.mix_documents(split) == expected_ids(list(loaded[split]["text"]))
    assert not (mixing.results / "tokens/train/long").exists()
    assert not [
        path for path in (mixing.results / ".shardmill/shuffle").rglob("*") if path.is_file()
    ]
    assert "Nothing to be done" in mixing.snakemake()

    before = mixing.hashes()
    mixing.parts("mixes", "train", ".parquet")[1].unlink()
    assert job_counts(mixing.snakemake())["gather"] == 1
    assert mixing.hashes() == before


def test_the_order_does_not_depend_on_parts_memory_or_jobs(mixing, monkeypatch):
    mixing.config["mixes"] = {"m": {"slices": SLICES, "parts": 5}}
    mixing.build()
    rows, documents = mixing.mix_rows(), mixing.mix_documents()
    assert len(mixing.parts("mixes", "train", ".parquet")) == 5

    for name in ("SCATTER_BYTES", "ENCODING_BYTES"):
        monkeypatch.setattr(f"shardmill.stages.mixes.plan.{name}", 50_000)
    monkeypatch.setattr("shardmill.stages.mixes.runs.WINDOW_BYTES", 1000)
    monkeypatch.setattr("shardmill.stages.mixes.scatter.MOST_RUNS", 2)
    monkeypatch.setattr("shardmill.stages.mixes.picks.CHUNK_ROWS", 7)
    monkeypatch.setattr("shardmill.corpus.readers.lines.BATCH_BYTES", 500)
    mixing.config["sources"]["short"]["tokenize"] = False
    mixing.config["mixes"]["m"]["parts"] = 1
    assert "scatter/m/002" in mixing.build(threads=2)
    assert (mixing.mix_rows(), mixing.mix_documents()) == (rows, documents)
    assert [len(mixing.parts(folder, "train", "")) for folder in ("mixes", "mix-tokens")] == [1, 2]


@pytest.mark.parametrize("tokenize", [True, False])
@pytest.mark.parametrize("validation", [{"fraction": 0.2}, {"every": 4}])
def test_no_validation_document_is_in_train(mixing, validation, tokenize):
    mixing.config["validation"] = validation
    mixing.build()
    held_out = [ids for n in range(3) for ids in mixing.documents(f"tokens/val/short/a/{n}")]
    mixing.config["sources"]["short"]["tokenize"] = tokenize
    mixing.config["mixes"] = {"m": {"slices": {"short": {"train": {"a": 1}}}}}
    mixing.build()
    assert sorted(mixing.mix_documents() + held_out) == sorted(
        expected_ids(mixing.rows["short", "a"])
    )
    assert mixing.manifest["mixes"]["m"]["slices"][0]["dropped"] == {"validation": len(held_out)}


@pytest.mark.parametrize("test_source", ["short", "twin"])
def test_test_keeps_the_rows_that_train_wants_too(mixing, test_source):
    mixing.config["sources"]["twin"] = {"files": "short/{subset}/*.jsonl", "tokenize": False}
    slices = {"short": {"train": {"a": 1}}}
    slices.setdefault(test_source, {})["test"] = {"a": 0.1}
    mixing.config["mixes"] = {"m": {"slices": slices}}
    mixing.build()
    train, test = ([row["text"] for row in mixing.mix_rows(split)] for split in ("train", "test"))
    assert len(test) == 31 and sorted(train + test) == sorted(mixing.rows["short", "a"])
    assert mixing.manifest["mixes"]["m"]["slices"][0]["dropped"] == {"in_test": 31}

    slices[test_source]["test"] = {"a": 1}
    with pytest.raises(ShardmillError, match="short/a is also in `test`"):
        mixing.build()


def test_dropped_rows_hold_their_places(mixing):
    mixing.config |= {"mixes": {"m": {"slices": SLICES}}, "bad_rows": "skip"}
    mixing.config["sources"]["short"]["tokenize"] = False
    mixing.build()
    before, rows = mixing.mix_rows(), mixing.rows["short", "b"]
    mixing.write("short/b/0.jsonl", b"oops\n" * 10 + jsonl([""] * 10 + rows[20:]))
    mixing.build()
    assert mixing.mix_rows() == [row for row in before if row["text"] not in rows[:20]] != before
    assert mixing.manifest["sources"]["short"]["dropped"] == {"bad_row": 10, "empty": 10}


def test_slight_rounding_is_reported(mixing):
    mixing.config["mixes"] = {"m": {"slices": {"long": {"shards": 159, "train": {"a": 0.7}}}}}
    mixing.build()
    (cut,) = mixing.manifest["mixes"]["m"]["slices"]
    assert (cut["share_asked"], cut["share_reached"]) == (0.7 / 159, 2 / 301)


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ({"slices": {"long": {"train": {"a": 0.6}}}}, "nearest exact choices are 0.5 or 1"),
        ({"slices": {"long": {"shards": 2, "shard_index": 2, "train": 1}}}, "pieces are 0 to 1"),
        ({"slices": {"long": {"shard_index": [0, 0], "train": 1}}}, "twice"),
        ({"slices": {"long": {"train": {"c": 1}}}}, "no subset `c`; it has a, b"),
        ({"slices": {"lung": {"train": 1}}}, "no source `lung`"),
        ({"slices": {"long": {"train": 1}}, "tokens": "1M"}, "not both"),
        ({"tokens": 9, "weights": {"long": 1, "long/a": 1}}, "one or the other"),
    ],
)
def test_mistakes_are_refused_before_any_job(mixing, mix, message):
    mixing.config["mixes"] = {"m": mix}
    with pytest.raises(ShardmillError, match=message):
        mixing.build()
    assert not mixing.results.exists()
