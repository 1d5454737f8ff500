"""The job that writes one shard's or one part's rows."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from itertools import compress
from typing import Any

import msgspec

from shardmill.corpus.streams import zstd_module
from shardmill.corpus.verdicts import SPLITS
from shardmill.errors import ShardmillError
from shardmill.formats.catalog import FORMATS, format_module
from shardmill.formats.column_types import JSON, MOST_KEYS
from shardmill.jobs.receipt import Receipt, load_receipt
from shardmill.jobs.run import Run
from shardmill.overlap import ahead
from shardmill.stages.datasets.text.spec import CARD, TextFile, TextSpec, folder_of
from shardmill.stages.mixes.spec import lines_path
from shardmill.stages.tokens.rereading import TextRow, rows_again


def write_text(spec: TextSpec, run: Run) -> dict[str, Any]:
    module, folder = format_module(spec.format), folder_of(spec.name)
    origin = load_receipt(spec.job)
    batches = _of_part(origin) if "split" in origin.spec else _of_shard(origin, run)
    writers, documents = dict[str, Any](), Counter[str]()
    for split, rows in ahead(batches, run.threads):
        path = f"{folder}/{split}/{spec.key}{module.EXTENSION}"
        if split not in writers:
            writers[split] = path, module.Writer(run.create(path), run.temporary(folder))
        writers[split][1].add(rows)
        documents[split] += len(rows)
    files = [TextFile(s, path, documents[s], own.close()) for s, (path, own) in writers.items()]
    if any(file.columns == JSON for file in files):
        raise ShardmillError(
            f"the rows of {origin.key} have over {MOST_KEYS:,} different fields, which no loader "
            "can take as columns. Give the source a `reader` that nests them in one."
        )
    library = FORMATS[spec.format].library
    run.versions, run.outdates = {library: version(library)}, [f"{folder}/{CARD}"]
    return {"files": sorted(files, key=lambda file: file.split), "given": _given(origin)}


def _given(origin: Receipt) -> int:
    """The documents that the earlier job has counted."""
    if "split" in origin.spec:
        return int(origin.stats[origin.spec["split"]]["documents"])
    return int(origin.stats["rows"] - sum(origin.stats["dropped"].values()))


def _of_shard(origin: Receipt, run: Run) -> Iterator[tuple[str, list[TextRow]]]:
    for positions, verdicts, rows in rows_again(origin.job, 1, with_fields=True):
        for number, split in enumerate(SPLITS):
            if own := list(compress(rows, (verdicts == number).tolist())):
                yield split, own
        run.progress(positions.stop, origin.stats["rows"])


def _of_part(origin: Receipt) -> Iterator[tuple[str, list[TextRow]]]:
    with zstd_module().open(lines_path(origin.key)) as file:
        while lines := file.readlines(1 << 20):
            yield origin.spec["split"], list(map(msgspec.json.decode, lines))
