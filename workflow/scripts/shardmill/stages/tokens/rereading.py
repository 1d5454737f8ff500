"""A shard's kept rows once more, for a mix or a dataset that holds their text."""

from collections.abc import Iterator
from typing import Any

from shardmill.corpus.shard import FileRange
from shardmill.corpus.verdicts import Verdicts
from shardmill.errors import ShardmillError
from shardmill.jobs.job import Job, Needs
from shardmill.jobs.receipt import load_receipt
from shardmill.stages.tokens.curation.spec import MEMBER, SETTLE_JOB, path_of, records_in
from shardmill.stages.tokens.judged import Judged, Row
from shardmill.stages.tokens.reading import read_shard

TextRow = dict[str, Any]  # with `text`; empty for a dropped row


def add_reading_needs(needs: Needs, judging: Job, with_fields: bool) -> None:
    """What decides the rows of that job's shard, besides their verdicts."""
    needs[judging.id] += ["text_digest", *(["ranges", "filters"] if with_fields else [])]
    settled = needs.get(SETTLE_JOB, [])  # of the shards before
    needs |= judging.needs
    if with_fields and SETTLE_JOB in judging.needs:
        settled.append(path_of(judging.key, "members"))
        needs[SETTLE_JOB] = settled


def rows_again(
    job_id: str, threads: int, with_fields: bool, with_source: bool = False
) -> Iterator[tuple[range, Verdicts, list[TextRow]]]:
    """Each batch's positions, verdicts and rows."""
    shard = Judged(load_receipt(job_id))
    spec, key = shard.spec, shard.receipt.key
    label = {"source": shard.source, "subset": spec.shard.subset} if with_source else {}
    for step in read_shard(spec, threads, stored=shard.verdicts, with_fields=with_fields):
        if not (batch := step.batch):
            continue
        positions = range(batch.position, batch.position + len(batch.texts))
        rows: list[TextRow] = [{"text": text} if text else {} for text in batch.texts]
        for position, row, verdict in zip(positions, rows, batch.is_kept().tolist(), strict=True):
            if verdict and not row:
                raise ShardmillError(
                    f"{Row(shard, position)} cannot be read again. If its file has not changed, "
                    "a field other than its text is broken. Mend that."
                )
        if with_fields:
            copies = {}
            if path_of(key, "copies") in spec.curated:
                members = records_in(path_of(key, "members"), MEMBER, positions)
                copies = dict(members[["position", "copies"]].tolist())
            for position, row, fields in zip(positions, rows, batch.fields, strict=True):
                if row:
                    own = label | {"copies": copies.get(position, 1)}
                    row |= _others(fields, spec.shard.files[0], {"text", *own}) | own
        yield positions, batch.verdicts, rows
    if step.stats["ranges"] != shard.stats["ranges"]:
        raise ShardmillError(f"the input of {job_id} changed during the build. Run again.")


def _others(fields: TextRow, file: FileRange, taken: set[str]) -> TextRow:
    """Without the field that became `text`, and with no name that is taken."""
    if not file.is_composed:
        fields = _without(fields, file.field)
    for name in sorted(taken.intersection(fields)):
        other = f"original_{name}"
        while other in fields:
            other = f"original_{other}"
        fields = {other if key == name else key: value for key, value in fields.items()}
    return fields


def _without(fields: TextRow, path: str) -> TextRow:
    outer, _, inner = (path, "", "") if path in fields else path.partition(".")
    rest = dict(fields)
    if isinstance(nested := rest.pop(outer, None), dict) and (nested := _without(nested, inner)):
        rest[outer] = nested
    return rest
