"""The job that tokenizes one shard."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import TokenShardWriter
from shardmill.jobs.run import Run
from shardmill.overlap import ahead
from shardmill.sources.accounted import AccountedReader
from shardmill.sources.read import Batch
from shardmill.tokenizer.encoder import Encoder
from shardmill.tokens.spec import DROPPED, SPLITS, TokenizeSpec, fates_path, token_prefix
from shardmill.tokens.split import row_fates


def tokenize(spec: TokenizeSpec, run: Run) -> dict[str, Any]:
    shard = spec.shard
    reader = AccountedReader(shard, run)
    encoder = Encoder()

    def encoded(batches: Iterable[Batch]) -> Iterator[tuple[NDArray[np.uint8], Documents]]:
        for batch in batches:
            texts = list(filter(None, batch.texts))
            yield row_fates(batch, spec.validation), encoder.encode_checked(texts, shard)

    writers = [
        TokenShardWriter(run.create(f"{p}.bin"), run.stage(f"{p}.idx"), encoder.frozen.dtype)
        for p in (token_prefix(split, shard.key) for split in SPLITS)
    ]
    fates_file = run.create(fates_path(shard.key))
    for fates, documents in ahead(encoded(ahead(reader))) if run.threads > 1 else encoded(reader):
        fates_file.write(fates.data)
        kept = fates[fates != DROPPED]
        for fate, writer in enumerate(writers):
            writer.add(documents.select(kept == fate))

    return {
        **reader.stats(),
        "fallback_documents": encoder.fallback_documents,
        "dtype": encoder.frozen.dtype,
        **{split: writer.close() for split, writer in zip(SPLITS, writers, strict=True)},
    }
