"""The jobs of joined formats: one decides where the files are cut, and the others write them."""

import hashlib
from collections.abc import Iterator

import msgspec
import numpy as np

from shardmill.formats.catalog import FORMATS, format_module
from shardmill.formats.dataset_files import FileLabel
from shardmill.formats.token_shard import read_index
from shardmill.jobs.run import Run
from shardmill.stages.datasets.kept import count_kept, documents_of
from shardmill.stages.datasets.output import Output
from shardmill.stages.datasets.spec import (
    Counts,
    Cut,
    Dataset,
    JoinSpec,
    Part,
    ShardsSpec,
    Stats,
    TokenRange,
    span_tokens,
)


def cut_files(spec: ShardsSpec, run: Run) -> Stats:
    """Reads only indexes."""
    counts = []
    for done, shard in enumerate(spec.inputs):
        run.progress(done, len(spec.inputs))
        counts.append(count_kept(shard, spec.dataset))
    cuts: list[Cut] = []
    for split in dict.fromkeys(shard.split for shard in counts):
        cuts += _cuts([s for s in counts if s.split == split and s.tokens], spec.dataset)
    dtype = read_index(f"{cuts[0].spans[0].prefix}.idx").dtype if cuts else ""
    if cuts and (check := getattr(format_module(spec.dataset.format), "require_usable", None)):
        check(spec.dataset.name, dtype, sum(s.tokens for s in counts if s.split in ("val", "test")))
    return Stats(counts=counts, cuts=cuts, dtype=dtype)


def join(spec: JoinSpec, run: Run) -> Stats:
    (receipt,) = run.needed()
    layout = msgspec.convert(receipt.stats, Stats)
    cuts = layout.cuts[spec.job :: spec.jobs]
    output = Output(spec.dataset, run, sum(span_tokens(cut.spans) for cut in cuts))
    parts = []
    for cut in cuts:
        label = FileLabel(spec.dataset.name, cut.source, cut.split, cut.number, cut.lengths_digest)
        batches, tokens = output.read(cut.spans), span_tokens(cut.spans)
        folder = output.folder(cut.split)
        file = output.module.write_file(folder, label, batches, tokens, layout.dtype)
        parts.append(Part(cut.split, cut.spans, [file]))
    return output.finish(Stats(parts=parts))


def _cuts(shards: list[Counts], dataset: Dataset) -> list[Cut]:
    """Files of at least `tokens_per_file`, unless all of `shards` hold less."""
    if not shards:
        return []
    assert dataset.tokens_per_file
    blended, size = FORMATS[dataset.format].blended, dataset.tokens_per_file
    lengths_hash = hashlib.sha256(str(size).encode())

    def document_ends(shard: Counts, wanted: int) -> Iterator[int]:
        before = 0
        for block in documents_of(shard.prefix, dataset):
            lengths = block.lengths[block.reasons == 0]
            lengths_hash.update(lengths.data)
            ends = before + np.cumsum(lengths)
            before += int(lengths.sum())
            while wanted <= before:
                end = int(ends[np.searchsorted(ends, wanted)])
                yield end
                wanted = end + size

    files: list[list[TokenRange]] = []
    spans: list[TokenRange] = []
    missing = size  # from the file that is being filled
    for shard in shards:
        start = 0
        exact_ends = range(missing, shard.tokens + 1, size)
        for stop in document_ends(shard, missing) if blended else exact_ends:
            files.append([*spans, TokenRange(shard.prefix, start, stop)])
            spans, missing, start = [], size, stop
        if start < shard.tokens:
            spans.append(TokenRange(shard.prefix, start, shard.tokens))
            missing -= shard.tokens - start
    # The remainder goes into the last file: loaders fail on one that is shorter than a batch.
    files[-1:] = [(files[-1] if files else []) + spans]
    source, digest = (shards[0].source, lengths_hash.hexdigest()[:8]) if blended else ("", "")
    return [Cut(source, shards[0].split, n, digest, file) for n, file in enumerate(files)]
