"""What the report shows of the sources. None of it depends on where the batches were cut."""

from collections import Counter
from itertools import accumulate, filterfalse, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.rows import Batch, excerpt
from shardmill.jobs.built import Built, name_of
from shardmill.stages.tokens.judged import Judged, Row

BAD_ROWS_SHOWN = 100  # in a receipt and in the manifest; the shard's own list has them all
EXCERPTS, EXCERPTS_PER_SOURCE = 2, 3


class Profile:
    def __init__(self) -> None:
        self._text_bytes = 0
        self._lengths = np.zeros(33, np.int64)
        self._excerpts: list[dict[str, Any]] = []

    def add(self, batch: Batch, lengths: NDArray[np.int64]) -> None:
        self._text_bytes += sum(map(len, batch.texts))
        for text in filterfalse(str.isascii, batch.texts):
            self._text_bytes += len(text.encode()) - len(text)
        self._lengths += np.bincount(np.frexp(lengths)[1], minlength=len(self._lengths))
        rows = enumerate(batch.texts, batch.position)
        documents = zip(((row, text) for row, text in rows if text), lengths, strict=True)
        for (row, text), tokens in islice(documents, EXCERPTS - len(self._excerpts)):
            self._excerpts.append({"row": row, "tokens": int(tokens), "text": excerpt(text)})

    def stats(self) -> dict[str, Any]:
        return {
            "text_bytes": self._text_bytes,
            # At n, the documents whose number of tokens has n binary digits.
            "length_histogram": np.trim_zeros(self._lengths, "b").tolist(),
            "excerpts": self._excerpts,
        }


def source_profiles(built: Built) -> dict[str, dict[str, Any]]:
    """Of each tokenized source. The histograms share one axis, so that they can be compared."""
    names = sorted(set(map(name_of, built.of_rule("tokenize"))))
    shards = {name: list(map(Judged, built.of_rule("tokenize", name))) for name in names}
    lengths = {name: Counter[int]() for name in names}
    for shard in (shard for own in shards.values() for shard in own):
        lengths[shard.source] += Counter(dict(enumerate(shard.stats["length_histogram"])))
    used = [digits for counts in lengths.values() for digits in counts] or [0]
    profiles = {}
    for name, own in shards.items():
        histogram = {digits: lengths[name][digits] for digits in range(min(used), max(used) + 1)}
        below = zip(histogram, accumulate(histogram.values()), strict=True)
        found = [(shard, shown) for shard in own for shown in shard.stats["excerpts"]]
        spread = found[:: max(1, len(found) // EXCERPTS_PER_SOURCE)][:EXCERPTS_PER_SOURCE]
        profiles[name] = {
            "text_bytes": sum(shard.stats["text_bytes"] for shard in own),
            "histogram": histogram,
            "median": next(digits for digits, n in below if 2 * n >= lengths[name].total()),
            "excerpts": [(Row(shard, shown["row"]), shown) for shard, shown in spread],
        }
    return profiles
