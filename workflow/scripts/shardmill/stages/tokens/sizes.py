"""A source's size, from the first rows of some of its files."""

import time
from bisect import bisect_right
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from shardmill.config.model import Config
from shardmill.corpus.filters import Filters
from shardmill.corpus.shard import FileRange
from shardmill.corpus.verdicts import Validation, text_hashes
from shardmill.errors import some
from shardmill.fetch.listing import Listing
from shardmill.network import REQUESTS_AT_ONCE
from shardmill.stages.forecast import Size
from shardmill.stages.tokens.heads import Head, HeadReader, NotSampledError
from shardmill.tokenizer.chat import Chat
from shardmill.tokenizer.encoder import Encoder

USUAL_FILES, MOST_FILES = 24, 512  # sampled of a source; more than usual only if they are small
LEAST_FILE_BYTES = 256 << 10
SLOW_ENGINE_SHARE = 1 / 12  # of the text that was read, `tokenizers` gets this much
PIECE_CHARACTERS = 1 << 14  # and of a long document, this much


@dataclass
class Estimate:
    subsets: dict[str, Size] = field(default_factory=dict)  # those that could be estimated
    total: Size | None = field(default_factory=Size)  # if all of them could
    exact: bool = True  # every row was read and tokenized
    example: tuple[FileRange, int, str] | None = None  # a row and its text
    sampled_files: int = 0
    filtered: dict[str, tuple[FileRange, int, str]] = field(default_factory=dict)  # one by reason
    notes: list[str] = field(default_factory=list)


class Estimator:
    def __init__(self, tokenizer: str, config: Config) -> None:
        self._tokenizer, self.encoder = tokenizer, Encoder(tokenizer) if tokenizer else None
        if self.encoder:
            self.encoder.encode(["Loading is not to be timed."])
        self._validation = Validation(**config.validation.model_dump())
        self._skip_bad_rows, self._by_subset = config.bad_rows == "skip", bool(config.mixes)

    def estimate(self, listing: Listing, budget: int, filters: Filters) -> Estimate:
        """Reads about `budget` bytes of text."""
        groups: dict[str, list[FileRange]] = defaultdict(list)
        for shard in listing.shards:
            files = [replace(file, tokenizer=self._tokenizer) for file in shard.files]
            groups[shard.subset if self._by_subset else ""] += files
        picks = {name: _pick(files, budget, len(groups)) for name, files in groups.items()}
        files = [file for own in picks.values() for file in own]
        sizes = [file.stored_bytes() for file in files]
        is_small = None not in sizes and sum(filter(None, sizes)) <= budget // 8
        each = budget if is_small else max(budget // len(files), LEAST_FILE_BYTES)

        def read(file: FileRange) -> tuple[Head | str, float]:
            started, address = time.thread_time(), listing.addresses.get(file.download, "")
            try:
                head = HeadReader(file, address, each, self._skip_bad_rows, filters).read()
            except NotSampledError as error:
                return str(error).rstrip("."), 0
            return head, time.thread_time() - started

        estimate, obstacles = Estimate(), defaultdict(list)
        sized: dict[FileRange, Size] = {}
        with ThreadPoolExecutor(REQUESTS_AT_ONCE if listing.addresses else 1) as threads:
            for file, (head, seconds) in zip(files, threads.map(read, files), strict=True):
                if isinstance(head, str):
                    obstacles[head].append(file.origin)
                    continue
                self._note(estimate, file, head)
                if head.share:
                    sized[file] = self._size(estimate, file, head, seconds, each)
                else:
                    obstacles["nothing tells how much of it the first rows are"].append(file.origin)
        estimate.notes += [f"not estimated: {some(f, 2)}: {o}" for o, f in obstacles.items()]
        for name, weights in picks.items():
            estimate.exact &= len(weights) == len(groups[name])
            if weights.keys() <= sized.keys():
                estimate.subsets[name] = total = Size()
                for file, weight in weights.items():
                    total.add(sized[file], weight)
                if estimate.total:
                    estimate.total.add(total)
            else:
                estimate.total, estimate.exact = None, False
        return estimate

    def _note(self, estimate: Estimate, file: FileRange, head: Head) -> None:
        estimate.sampled_files += 1
        if head.bad_rows and not any("bad" in note for note in estimate.notes):
            estimate.notes.append(
                f"{head.bad_rows:,} of the first {len(head.texts):,} rows of {file.origin} are "
                "bad, and will be skipped"
            )
        rows = range(len(head.texts))[file.start : file.stop]
        for row in filter(head.filtered.__contains__, rows):
            estimate.filtered.setdefault(head.filtered[row][0], (file, row, head.filtered[row][1]))
        if not estimate.example and (usable := [row for row in rows if head.texts[row]]):
            estimate.example = file, usable[0], head.texts[usable[0]]

    def _size(
        self, estimate: Estimate, file: FileRange, head: Head, seconds: float, budget: int
    ) -> Size:
        assert head.share
        rows = head.texts
        if is_read := head.share == 1 or (file.stop or np.inf) <= len(rows):
            rows, times = rows[file.start : file.stop], 1.0
        else:
            times = max((file.stop or len(rows) / head.share) - file.start, 0) / max(len(rows), 1)
        texts = list(filter(None, rows))
        size = Size(len(texts), len(rows) - len(texts), read_seconds=seconds / head.cut)
        size.text_bytes = sum(map(len, map(str.encode, texts))) / head.cut
        taken = range(file.start, file.start + len(rows)) if is_read else range(len(rows))
        size.filtered = dict(Counter(head.filtered[r][0] for r in taken if r in head.filtered))
        tried = self._affordable(texts, budget)
        is_exact = is_read and head.cut == 1 and tried is texts
        estimate.exact &= is_exact
        if tried and self.encoder:
            started = time.process_time()
            lengths = self.encoder.encode(tried).lengths
            scale = size.text_bytes / sum(map(len, map(str.encode, tried)))
            size.encode_seconds = (time.process_time() - started) * scale
            frame = len(self.encoder.frozen.bos_ids + self.encoder.frozen.eos_ids)
            size.tokens = (int(lengths.sum()) - frame * len(tried)) * scale + frame * len(texts)
            size.val_tokens = size.tokens * self._validation.share
            if is_exact:
                numbers = range(file.start, file.start + len(rows))
                held_out = self._validation.holds_out(numbers, text_hashes(rows))
                size.val_tokens = int(lengths[held_out[list(map(bool, rows))]].sum())
        (scaled := Size()).add(size, times)
        return scaled

    def _affordable(self, texts: list[str], budget: int) -> list[str]:
        """The same list, or pieces from all over it, the longer documents' more often."""
        if not self.encoder:
            return texts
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


def _pick(files: list[FileRange], budget: int, groups: int) -> dict[FileRange, float]:
    """The files to sample, evenly spaced by size, and how many like it each stands for."""
    known = [size for size in map(FileRange.stored_bytes, files) if size is not None]
    usual = fmean(known or [budget])
    sizes = [usual if (size := file.stored_bytes()) is None else size for file in files]
    small = 0 if files[0].remote else min(int(budget / 4 / max(usual, 1)), MOST_FILES)
    count = max(1, max(USUAL_FILES, small) // groups)
    if len(files) <= count or not sum(sizes):
        return dict.fromkeys(files[:count], 1)
    ends = list(accumulate(sizes))
    step = ends[-1] / count
    hits = Counter(bisect_right(ends, step * (number + 0.5)) for number in range(count))
    return {files[index]: times * step / sizes[index] for index, times in hits.items()}
