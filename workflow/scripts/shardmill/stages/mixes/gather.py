"""The job that merges one part of a mix from the sorted runs."""

import resource
from contextlib import ExitStack
from typing import Any

import numpy as np
from msgspec.json import decode
from numpy.typing import NDArray

from shardmill.corpus.streams import zstd_module
from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import MASK, TokenShardWriter
from shardmill.jobs.run import Run
from shardmill.overlap import ahead
from shardmill.stages.mixes.runs import Records, merge
from shardmill.stages.mixes.spec import (
    ORIGIN,
    GatherSpec,
    lines_path,
    origins_path,
    parquet_path,
    part_name,
    split_positions,
    token_prefix,
)


def gather(spec: GatherSpec, run: Run) -> dict[str, Any]:
    (listed,) = (receipt.stats for receipt in run.needed())
    dtype, split = listed["dtype"], split_positions(listed["documents"])[spec.split]
    size = -(-len(split) // spec.parts)
    positions = split[spec.part * size : (spec.part + 1) * size]
    _allow_open_files(2 * len(listed["runs"]) + 100)
    windows = merge(
        listed["runs"], positions, listed["weights"].get(spec.split, 0) / (len(split) or 1)
    )

    name = part_name(spec.mix, spec.split, spec.part)
    prefix = token_prefix(name)
    tokens = TokenShardWriter(run.create(f"{prefix}.bin"), run.stage(f"{prefix}.idx"), dtype)
    origins = run.create(origins_path(name))
    mask, width = spec.with_loss and run.create(prefix + MASK), np.dtype(dtype).itemsize
    has_text, done = spec.with_text or spec.with_fields, 0

    def write_tokens(window: Records) -> Records:
        """Write all but the text, and return that."""
        nonlocal done
        entries, bodies = window
        _require_rows(name, np.array_equal(entries["position"], positions[done:][: len(entries)]))
        texts, bodies = _cut(bodies, entries["text_bytes"]) if has_text else ([], bodies)
        lengths = entries["token_bytes"].astype(np.int64) // (width + spec.with_loss)
        if mask:
            bodies, masks = _cut(bodies, lengths * width)
            mask.write(b"".join(masks))
        tokens.add(Documents(np.frombuffer(b"".join(bodies), dtype), lengths))
        origins.write(entries[["member", "row"]].astype(ORIGIN).data)
        done += len(entries)
        return Records(entries, texts)

    with ExitStack() as stack:
        parquet = None
        if spec.with_text and positions:  # `datasets` cannot open a file with no rows
            from shardmill.formats import mix_parquet

            parquet = mix_parquet.Writer(run.create(parquet_path(name)), spec.labels)
            stack.callback(parquet.close)
            run.versions["pyarrow"] = mix_parquet.LIBRARY_VERSION

        lines = spec.with_fields and stack.enter_context(
            zstd_module().open(run.create(lines_path(name)), "wb", level=1)
        )
        # Text takes about as long as merging and tokens together, so it gets a thread to itself.
        written = map(write_tokens, ahead(windows, 1 if has_text else run.threads))
        for entries, texts in ahead(written, run.threads if has_text else 1):
            if lines:
                lines.write(b"".join(texts))
            if parquet:
                texts = [decode(line)["text"].encode() for line in texts] if lines else texts
                sizes = list(map(len, texts))
                parquet.add(b"".join(texts), sizes, entries["label"], entries["own_length"])
            run.progress(done, len(positions))
    _require_rows(name, done == len(positions))
    return {spec.split: tokens.close(), "dtype": dtype}


def _cut(bodies: list[Any], lengths: NDArray[Any]) -> tuple[list[Any], list[Any]]:
    pairs = list(zip(bodies, lengths.tolist(), strict=True))
    return [body[:cut] for body, cut in pairs], [body[cut:] for body, cut in pairs]


def _require_rows(name: str, are_there: bool) -> None:
    if not are_there:
        raise ShardmillError(
            f"{name} lacks some of its rows. Run with `--forcerun select_rows scatter`."
        )


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
