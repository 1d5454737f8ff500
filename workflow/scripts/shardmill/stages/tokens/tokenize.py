"""The job that tokenizes one shard."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.accounted import AccountedReader
from shardmill.corpus.read import Batch
from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import TokenShardWriter
from shardmill.jobs.run import Run
from shardmill.overlap import ahead
from shardmill.stages.tokens.profile import Profile
from shardmill.stages.tokens.spec import DROPPED, SPLITS, TokenizeSpec, fates_path, token_prefix
from shardmill.stages.tokens.split import row_fates
from shardmill.tokenizer.encoder import Encoder


def tokenize(spec: TokenizeSpec, run: Run) -> dict[str, Any]:
    shard = spec.shard
    reader = AccountedReader(shard, run)
    encoder, profile = Encoder(), Profile(shard.start)

    def encoded(batches: Iterable[Batch]) -> Iterator[tuple[NDArray[np.uint8], Documents]]:
        for batch in batches:
            # First, since it leaves each text's UTF-8 in the string for the others to reuse.
            documents = encoder.encode_checked(list(filter(None, batch.texts)), shard)
            profile.add(batch, documents.lengths)
            yield row_fates(batch, spec.validation), documents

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
        **profile.stats(),
        "fallback_documents": encoder.fallback_documents,
        "dtype": encoder.frozen.dtype,
        **{split: writer.close() for split, writer in zip(SPLITS, writers, strict=True)},
    }
