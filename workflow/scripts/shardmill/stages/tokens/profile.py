"""What the report shows of a shard. None of it depends on where the batches were cut."""

from itertools import filterfalse, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.read import Batch

EXCERPTS = 2
EXCERPT_CHARACTERS = 320


class Profile:
    def __init__(self, first_row: int) -> None:
        self._first_row = first_row
        self._text_bytes = 0
        self._lengths = np.zeros(33, np.int64)
        self._excerpts: list[dict[str, Any]] = []

    def add(self, batch: Batch, lengths: NDArray[np.int64]) -> None:
        self._text_bytes += sum(map(len, batch.texts))
        for text in filterfalse(str.isascii, batch.texts):
            self._text_bytes += len(text.encode()) - len(text)
        self._lengths += np.bincount(np.frexp(lengths)[1], minlength=len(self._lengths))
        rows = enumerate(batch.texts, self._first_row + batch.first_row)
        documents = zip(((row, text) for row, text in rows if text), lengths, strict=True)
        for (row, text), tokens in islice(documents, EXCERPTS - len(self._excerpts)):
            excerpt = text[:EXCERPT_CHARACTERS] + "…" * (len(text) > EXCERPT_CHARACTERS)
            self._excerpts.append({"row": row, "tokens": int(tokens), "text": excerpt})

    def stats(self) -> dict[str, Any]:
        return {
            "text_bytes": self._text_bytes,
            # At n, the documents whose number of tokens has n binary digits.
            "length_histogram": np.trim_zeros(self._lengths, "b").tolist(),
            "excerpts": self._excerpts,
        }
