"""A source's size, from the first rows of some of its files."""

import time
from bisect import bisect_right
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean

import msgspec
import numpy as np

from shardmill.corpus.read import Batch
from shardmill.corpus.shard import Shard
from shardmill.errors import some
from shardmill.fetch.listing import Listing
from shardmill.fetch.network import REQUESTS_AT_ONCE
from shardmill.stages.tokens.heads import Head, NotSampledError, read_head, stored_size
from shardmill.stages.tokens.spec import VAL, Validation
from shardmill.stages.tokens.split import row_fates
from shardmill.tokenizer.chat import Chat
from shardmill.tokenizer.encoder import Encoder

USUAL_FILES, MOST_FILES = 24, 512  # sampled of a source; more than usual only if they are small
LEAST_FILE_BYTES = 256 << 10
SLOW_ENGINE_SHARE = 1 / 12  # of the text that was read, `tokenizers` gets this much
PIECE_CHARACTERS = 1 << 14  # and of a long document, this much


class Size(msgspec.Struct):
    documents: float = 0
    dropped: float = 0
    text_bytes: float = 0
    tokens: float = 0
    val_tokens: float = 0
    # On one core of this machine.
    read_seconds: float = 0
    encode_seconds: float = 0

    def add(self, other: "Size", times: float = 1) -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + times * getattr(other, name))


@dataclass
class Estimate:
    subsets: dict[str, Size] = field(default_factory=dict)  # those that could be estimated
    whole: bool = True  # all subsets are
    exact: bool = True  # every row was read and tokenized
    example: tuple[Shard, int, str] | None = None  # a row and its text
    sampled_files: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def total(self) -> Size | None:
        total = Size()
        for size in self.subsets.values():
            total.add(size)
        return total if self.whole else None


class Estimator:
    def __init__(self, validation: Validation, skip_bad_rows: bool, by_subset: bool) -> None:
        self.encoder = Encoder()
        self.encoder.encode(["Loading is not to be timed."])
        self._validation, self._skip_bad_rows, self._by_subset = (
            validation,
            skip_bad_rows,
            by_subset,
        )

    def estimate(self, listing: Listing, budget: int) -> Estimate:
        """Reads about `budget` bytes of text."""
        groups = defaultdict(list)
        for shard in listing.shards:
            groups[shard.subset * self._by_subset].append(shard)
        picks = {name: _pick(shards, budget, len(groups)) for name, shards in groups.items()}
        shards = [shard for own in picks.values() for shard in own]
        sizes = [stored_size(shard) for shard in shards]
        is_small = None not in sizes and sum(filter(None, sizes)) <= budget // 8
        each = budget if is_small else max(budget // len(shards), LEAST_FILE_BYTES)

        def read(shard: Shard) -> tuple[Head | str, float]:
            started, address = time.thread_time(), listing.addresses.get(shard.key, "")
            try:
                head = read_head(shard, address, each, self._skip_bad_rows)
            except NotSampledError as error:
                return str(error).rstrip("."), 0
            return head, time.thread_time() - started

        estimate, obstacles = Estimate(), defaultdict(list)
        sized: dict[Shard, Size] = {}
        with ThreadPoolExecutor(REQUESTS_AT_ONCE if listing.addresses else 1) as threads:
            for shard, (head, seconds) in zip(shards, threads.map(read, shards), strict=True):
                if isinstance(head, str):
                    obstacles[head].append(shard.origin)
                    continue
                self._note(estimate, shard, head)
                if head.share:
                    sized[shard] = self._size(estimate, shard, head, seconds, each)
                else:
                    obstacles["nothing tells how much of it the first rows are"].append(
                        shard.origin
                    )
        estimate.notes += [f"not estimated: {some(f, 2)}: {why}" for why, f in obstacles.items()]
        for name, weights in picks.items():
            estimate.exact &= len(weights) == len(groups[name])
            if weights.keys() <= sized.keys():
                estimate.subsets[name] = total = Size()
                for shard, weight in weights.items():
                    total.add(sized[shard], weight)
            else:
                estimate.whole = estimate.exact = False
        return estimate

    def _note(self, estimate: Estimate, shard: Shard, head: Head) -> None:
        estimate.sampled_files += 1
        if head.bad_rows and not any("bad" in note for note in estimate.notes):
            estimate.notes.append(
                f"{head.bad_rows:,} of the first {len(head.texts):,} rows of {shard.origin} are "
                "bad, and will be skipped"
            )
        rows = range(len(head.texts))[shard.start : shard.stop]
        if not estimate.example and (usable := [row for row in rows if head.texts[row]]):
            estimate.example = shard, usable[0], head.texts[usable[0]]

    def _size(
        self, estimate: Estimate, shard: Shard, head: Head, seconds: float, budget: int
    ) -> Size:
        assert head.share
        rows = head.texts
        if is_read := head.share == 1 or (shard.stop or np.inf) <= len(rows):
            rows, times = rows[shard.start : shard.stop], 1.0
        else:
            times = max((shard.stop or len(rows) / head.share) - shard.start, 0) / max(len(rows), 1)
        texts = list(filter(None, rows))
        size = Size(len(texts), len(rows) - len(texts), read_seconds=seconds / head.cut)
        size.text_bytes = sum(map(len, map(str.encode, texts))) / head.cut
        tried = self._affordable(texts, budget)
        is_exact = is_read and head.cut == 1 and tried is texts
        estimate.exact &= is_exact
        if tried:
            started = time.process_time()
            lengths = self.encoder.encode(tried).lengths
            scale = size.text_bytes / sum(map(len, map(str.encode, tried)))
            size.encode_seconds = (time.process_time() - started) * scale
            frame = len(self.encoder.frozen.bos_ids + self.encoder.frozen.eos_ids)
            size.tokens = (int(lengths.sum()) - frame * len(tried)) * scale + frame * len(texts)
            every, fraction = self._validation.every, self._validation.fraction
            size.val_tokens = size.tokens * (1 / every if every else fraction or 0)
            if is_exact:
                fates = row_fates(Batch(0, rows), self._validation)[list(map(bool, rows))]
                size.val_tokens = int(lengths[fates == VAL].sum())
        (scaled := Size()).add(size, times)
        return scaled

    def _affordable(self, texts: list[str], budget: int) -> list[str]:
        """The same list, or pieces from all over it, the longer documents' more often."""
        ends = list(accumulate(map(len, texts)))
        wanted = budget * (SLOW_ENGINE_SHARE if self.encoder.frozen.engine == "tokenizers" else 2)
        if not ends or ends[-1] <= wanted:
            return texts
        count = max(16, int(wanted / min(ends[-1] / len(ends), PIECE_CHARACTERS)))
        if max(map(len, texts)) <= PIECE_CHARACTERS or Chat in set(map(type, texts)):
            return texts[:: max(2, round(ends[-1] / wanted))]
        pieces, length = [], int(wanted / count)
        for position in np.linspace(0, ends[-1], count, endpoint=False, dtype=int).tolist():
            text = texts[index := bisect_right(ends, position)]
            start = max(min(position - (ends[index] - len(text)), len(text) - length), 0)
            pieces.append(text[start : start + length])
        return pieces


def _pick(shards: list[Shard], budget: int, groups: int) -> dict[Shard, float]:
    """The files to sample, evenly spaced by size, and how many like it each stands for."""
    known = [size for size in map(stored_size, shards) if size is not None]
    usual = fmean(known or [budget])
    sizes = [usual if (size := stored_size(shard)) is None else size for shard in shards]
    small = 0 if shards[0].remote else min(int(budget / 4 / max(usual, 1)), MOST_FILES)
    count = max(1, max(USUAL_FILES, small) // groups)
    if len(shards) <= count or not sum(sizes):
        return dict.fromkeys(shards[:count], 1)
    ends = list(accumulate(sizes))
    step = ends[-1] / count
    hits = Counter(bisect_right(ends, step * (number + 0.5)) for number in range(count))
    return {shards[index]: times * step / sizes[index] for index, times in hits.items()}
