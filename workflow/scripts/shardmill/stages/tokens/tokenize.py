"""The steps that read the sources: sample them for the tokenizer, judge their rows, encode them."""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from shardmill.corpus.read import FileReader, skip
from shardmill.corpus.rows import Batch
from shardmill.corpus.shard import FileRange
from shardmill.corpus.verdicts import SPLITS, ShardSpec, Verdicts
from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import MASK, TokenShardWriter
from shardmill.jobs.receipt import load_receipt
from shardmill.jobs.run import HashedFile, Run
from shardmill.overlap import ahead
from shardmill.paths import BAD_ROWS, TOKENIZER
from shardmill.stages.tokens.profile import BAD_ROWS_SHOWN, Profile
from shardmill.stages.tokens.reading import note_inputs, read_shard
from shardmill.stages.tokens.spec import examples_path, members_path, token_prefix, verdicts_path
from shardmill.tokenizer.encoder import sample_of, warm_encoder
from shardmill.tokenizer.frozen import FreezeSpec

_LINES = msgspec.json.Encoder()


def freeze(spec: FreezeSpec, run: Run) -> dict[str, Any]:
    from shardmill.tokenizer.freeze import frozen_files

    samples = {}
    for source, file in msgspec.convert(run.job.hints["sample"], dict[str, FileRange]).items():
        with suppress(ShardmillError, StopIteration):  # the shard's own job reports it
            if texts := list(filter(None, next(iter(FileReader(file, skip))).texts)):
                samples[source] = sample_of(texts)
    sample = [text for texts in samples.values() for text in texts]
    # They load it during the check, and use it only if the files that we write hold that engine.
    frozen, files = frozen_files(
        spec, sample, lambda load: run.warm_up_others(load, run.job.waiting)
    )
    for name, content in files.items():
        run.write(f"{TOKENIZER}/{name}", content)
    run.notes = {"commit": frozen.commit, "sampled": list(samples)}
    versions = run.job.hints["versions"]
    run.versions = {name: versions[name] for name in ("tokenizers", frozen.engine)}
    return msgspec.structs.asdict(frozen)


def tokenize(spec: ShardSpec, run: Run) -> dict[str, Any]:
    shard, stats = spec.shard, dict[str, Any]()
    encoder, profile = warm_encoder(), Profile()

    def encoded(batches: Iterable[Batch]) -> Iterator[tuple[Verdicts, Documents, Documents | None]]:
        for batch in batches:
            documents = encoder.encode_checked(texts := batch.kept(), shard.source, shard.title)
            loss = encoder.loss_of(texts, documents) if masks else None
            profile.add(batch, documents.lengths)
            yield batch.verdicts[batch.is_kept()], documents, loss

    prefixes = [token_prefix(split, shard.key) for split in SPLITS]
    masks = [run.create(prefix + MASK) for prefix in prefixes if shard.files[0].with_loss]
    writers = [
        TokenShardWriter(run.create(f"{p}.bin"), run.stage(f"{p}.idx"), encoder.frozen.dtype)
        for p in prefixes
    ]
    rows = ahead(_recorded_rows(spec, run, stats), run.threads)
    for verdicts, documents, loss in ahead(encoded(rows), run.threads):
        for split, writer in enumerate(writers):
            writer.add(documents.select(verdicts == split))
            if loss:
                masks[split].write(loss.select(verdicts == split).ids.data)
    return {
        **stats,
        **profile.stats(),
        "fallback_documents": encoder.fallback_documents,
        "dtype": encoder.frozen.dtype,
        **{split: writer.close() for split, writer in zip(SPLITS, writers, strict=True)},
    }


def count_rows(spec: ShardSpec, run: Run) -> dict[str, Any]:
    stats: dict[str, Any] = {}
    for _ in _recorded_rows(spec, run, stats):
        pass
    return stats


def _recorded_rows(spec: ShardSpec, run: Run, stats: dict[str, Any]) -> Iterator[Batch]:
    """Stores each row's verdict and each bad row. At the end, the counts are in `stats`."""
    shown: list[dict[str, Any]] = []
    lists: list[HashedFile] = []

    def list_bad_row(row: dict[str, Any]) -> None:
        if not lists:
            lists.append(run.create(f"{BAD_ROWS}/{spec.shard.key}.jsonl"))
        lists[0].write(msgspec.json.encode(row) + b"\n")
        if len(shown) < BAD_ROWS_SHOWN:
            shown.append(row)

    verdicts = run.create(verdicts_path(run.job.id))
    members = any(f.archive for f in spec.shard.files) and run.create(members_path(run.job.id))
    for step in read_shard(spec, run.threads, run.settings.skip_bad_rows):
        for row in step.bad_rows:
            list_bad_row(row)
        if step.batch:
            verdicts.write(step.batch.verdicts.data)
            if members:
                position, starts = step.batch.position, step.batch.members
                members.write(_LINES.encode_lines([(position + at, name) for at, name in starts]))
            yield step.batch
            run.progress(step.done, 1)
    note_inputs(step, run)
    run.skipped_bad_rows = bool(shown)
    if step.examples:
        run.write(examples_path(run.job.id), msgspec.json.encode(step.examples, order="sorted"))
    if spec.filters:
        run.versions["unicode"] = unicodedata.unidata_version
    scan = f"scan/{spec.shard.key}"
    if spec.curated and load_receipt(scan).stats["text_digest"] != step.stats["text_digest"]:
        raise ShardmillError(
            f"{spec.shard.title} gave other texts than when it was scanned. Run again, and make "
            "sure that a `transform` or `reader` gives the same result each time."
        )
    stats |= step.stats | {"bad_rows": shown}
