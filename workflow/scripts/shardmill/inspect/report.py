"""The page's sections. Like the manifest, it holds nothing that differs between equal builds."""

from collections.abc import Iterator
from itertools import accumulate, zip_longest
from typing import Any

from shardmill.inspect.markup import Figure, Html, bar, page, table, tag
from shardmill.jobs.receipt import Receipt
from shardmill.printable import short

Ledger = dict[str, Any]
Shards = dict[str, list[Receipt]]  # the tokenizing jobs of each source
EXCERPTS_PER_SOURCE = 3
_REASONS = {
    "empty": "empty text",
    "bad_row": "could not be read",
    "filtered": "dropped by the transform",
    "empty_or_bad": "dropped by its source",
    "validation": "held out for validation",
    "in_test": "taken by the test split",
    "too_short": "under min_tokens",
    "too_long": "over max_tokens",
}


def render(manifest: Ledger, readers: Shards) -> str:
    shards = {name: own for name, own in sorted(readers.items()) if "dtype" in own[0].stats}
    sections = {
        "Tokens by source": _sources(manifest["sources"], shards),
        "Document lengths": _lengths(shards),
        **{f"Mix {name}": _mix(ledger) for name, ledger in manifest.get("mixes", {}).items()},
        "Datasets": _datasets(manifest.get("datasets", {})),
        "Exports": _exports(manifest.get("exports", {})),
        "Drops by reason": _drops(manifest),
        "Sample documents": _excerpts(shards),
    }
    filled = {title: list(content) for title, content in sections.items()}
    return page(
        "Shardmill report",
        tag("h1", "Shardmill report"),
        *_overview(manifest["tokenizer"], manifest["sources"]),
        *(tag("section", tag("h2", title), *parts) for title, parts in filled.items() if parts),
    )


def _overview(tokenizer: Ledger | None, sources: dict[str, Ledger]) -> Iterator[Html]:
    if not tokenizer:
        return
    frame = [
        f"{role.upper()} {', '.join(map(str, ids))}" if ids else f"no {role.upper()}"
        for role in ("bos", "eos")
        for ids in [tokenizer[f"{role}_ids"]]
    ]
    vocabulary = f"{tokenizer['vocab_size']:,} ids as {tokenizer['dtype']}"
    yield tag("p", " · ".join([tokenizer["name"], vocabulary, *frame]))
    totals = {
        key.replace("_", " "): sum(source.get(key, 0) for source in sources.values())
        for key in ("train_tokens", "val_tokens", "documents", "files")
    }
    tiles = (tag("div", tag("b", short(n), title=f"{n:,}"), label) for label, n in totals.items())
    yield tag("div", *tiles, kind="totals")


def _sources(sources: dict[str, Ledger], shards: Shards) -> Iterator[Html]:
    if not sources:
        return
    total = sum(source.get("train_tokens", 0) for source in sources.values())
    rows: list[list[object]] = []
    for name, source in sources.items():
        if name not in shards:
            rows.append([name, "read by mixes only", "", "", "", source["documents"], "", ""])
            continue
        train, val = source["train_tokens"], source["val_tokens"]
        text_bytes = sum(receipt.stats["text_bytes"] for receipt in shards[name])
        share = train / max(total, 1)
        rows.append(
            [name, bar(share), _percent(share), train, val, source["documents"]]
            + [Figure(short(text_bytes, "B")), Figure(f"{text_bytes / max(train + val, 1):.2f}")]
        )
    header = ["source", "", "share", "train tokens", "val tokens", "documents", "text"]
    yield table([*header, "bytes per token"], rows)


def _lengths(shards: Shards) -> Iterator[Html]:
    histograms = {
        name: [*map(sum, zip_longest(*(r.stats["length_histogram"] for r in own), fillvalue=0))]
        for name, own in shards.items()
    }
    used = [n for counts in histograms.values() for n, count in enumerate(counts) if count]
    if used:
        axis = range(min(used), max(used) + 1)  # one for all, so that sources can be compared
        cards = (_histogram(name, counts, axis) for name, counts in histograms.items())
        yield tag("div", *cards, kind="cards")


def _histogram(source: str, counts: list[int], axis: range) -> Html:
    counts = counts + [0] * (axis.stop - len(counts))
    columns = []
    for n in axis:
        least = (1 << n) >> 1
        label = f"{least >> 20}M" if n > 20 else f"{least >> 10}K" if n > 10 else least
        height = f"height:max({counts[n] / max(counts):.1%},{int(counts[n] > 0)}px)"
        columns.append(
            tag(
                "div",
                tag("i", style=height),
                tag("small", label if (n - axis.start) % (1 + len(axis) // 8) == 0 else ""),
                title=f"{counts[n]:,} documents of {_bucket(n)} tokens",
            )
        )
    median = next(n for n, below in enumerate(accumulate(counts)) if 2 * below >= sum(counts))
    return tag(
        "figure",
        tag("h3", source),
        tag("p", f"documents by tokens; median {_bucket(median)}"),
        tag("div", *columns, kind="histogram"),
    )


def _bucket(digits: int) -> str:
    return f"{(1 << digits) >> 1:,}–{(1 << digits) - 1:,}"


def _mix(ledger: Ledger) -> Iterator[Html]:
    splits = ledger["splits"].items()
    sizes = (
        f"{name}: {s['tokens']:,} tokens in {s['documents']:,} documents" for name, s in splits
    )
    yield tag("p", " · ".join(sizes))
    if "weights" in ledger:
        rows = [
            [name, *_shares(weight), weight["tokens"], Figure(f"{weight['epochs']:.2f}")]
            for name, weight in ledger["weights"].items()
        ]
        yield table(["source", "share of tokens", "asked", "reached", "tokens", "epochs"], rows)
    else:
        rows = [
            [_subset(cut), cut["split"], *_shares(cut), cut["rows"], cut["subset_rows"]]
            for cut in ledger["slices"]
        ]
        yield table(
            ["subset", "split", "share of its rows", "asked", "reached", "rows", "of"], rows
        )


def _shares(part: Ledger) -> list[object]:
    asked, reached = part["share_asked"], part["share_reached"]
    return [bar(reached, min(asked, 1)), _percent(asked), _percent(reached)]


def _subset(cut: Ledger) -> str:
    return f"{cut['source']}/{cut['subset']}".rstrip("/")


def _percent(share: float) -> Figure:
    return Figure(f"{share:.2%}")


def _splits(datasets: dict[str, Ledger]) -> Iterator[tuple[str, str, Ledger]]:
    for name, dataset in datasets.items():
        yield from ((name, key, own) for key, own in dataset.items() if isinstance(own, dict))


def _datasets(datasets: dict[str, Ledger]) -> Iterator[Html]:
    rows = [
        [name, datasets[name]["format"], ", ".join(datasets[name]["from"]), split, own["files"]]
        + [own["tokens"], "" if own["blocks"] is None else own["blocks"], own["tail_tokens"]]
        for name, split, own in _splits(datasets)
    ]
    header = ["dataset", "format", "from", "split", "files", "tokens", "blocks", "tail lost"]
    if rows:
        yield table(header, rows)


def _exports(exports: dict[str, Ledger]) -> Iterator[Html]:
    rows = [
        [name, f"{own['steps'][0]}–{own['steps'][1] - 1}", own["files"], own["rows"], own["tokens"]]
        for name, own in exports.items()
    ]
    if rows:
        yield table(["export", "steps", "files", "rows", "tokens"], rows)


def _drops(manifest: Ledger) -> Iterator[Html]:
    places = [
        (f"source {n}", own["dropped"], own["rows"]) for n, own in manifest["sources"].items()
    ]
    places += [
        (f"mix {name}, {cut['split']} of {_subset(cut)}", cut["dropped"], cut["rows"])
        for name, mix in manifest.get("mixes", {}).items()
        for cut in mix.get("slices", ())
    ]
    places += [
        (
            f"dataset {name}, {split}",
            own["dropped"],
            own["documents"] + sum(own["dropped"].values()),
        )
        for name, split, own in _splits(manifest.get("datasets", {}))
    ]
    rows = [
        [place, _REASONS.get(reason, reason), count, _percent(count / total)]
        for place, dropped, total in places
        for reason, count in sorted(dropped.items())
    ]
    if rows:
        yield table(["where", "reason", "rows", "of those read"], rows)
    elif places:
        yield tag("p", "Nothing was dropped.")


def _excerpts(shards: Shards) -> Iterator[Html]:
    cards = []
    for name, receipts in shards.items():
        found = [(r.spec["shard"], excerpt) for r in receipts for excerpt in r.stats["excerpts"]]
        spread = found[:: max(1, len(found) // EXCERPTS_PER_SOURCE)]
        for shard, excerpt in spread[:EXCERPTS_PER_SOURCE]:
            place = f"{shard['name']}, row {excerpt['row']}: {excerpt['tokens']:,} tokens"
            text = tag("pre", excerpt["text"], dir="auto")
            cards.append(tag("figure", tag("h3", name), tag("p", place), text))
    if cards:
        yield tag("div", *cards, kind="cards")
