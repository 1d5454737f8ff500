"""The samples of a dataset of text are the rows of its files."""

from itertools import chain, islice

from shardmill.formats.catalog import format_module
from shardmill.jobs.built import Built
from shardmill.jobs.receipt import Receipt
from shardmill.stages.datasets.text.ledger import closed
from shardmill.stages.datasets.text.spec import TextFile, files_in
from shardmill.stages.mixes.samples import mix_parts
from shardmill.stages.tokens.judged import Judged, Row
from shardmill.stages.tokens.samples import Piece, Sample, Samples, SourceRows, Stored


class StoredText(Stored):
    """It has the documents of `origin`, which need not have tokens."""

    def __init__(self, receipt: Receipt, file: TextFile, origin: Stored) -> None:
        self.receipt, self.split, self.documents = receipt, file.split, file.documents
        self.path, self.origin = file.path, origin
        self.module = format_module(receipt.spec["format"])

    def rows_of(self, documents: list[int]) -> list[Row]:
        return self.origin.rows_of(documents)

    def documents_of(self, row: Row) -> list[int]:
        return self.origin.documents_of(row)

    def paths(self) -> list[str]:
        return [self.path]


class TextSamples(Samples):
    def sample(self, number: int) -> Sample:
        which, document = self.ranges.find(number)
        (stored := self.shards[which]).require_whole()
        assert isinstance(stored, StoredText)
        texts = chain.from_iterable(stored.module.read_texts(stored.path))
        text = next(islice(texts, document, None))
        return Sample(stored.path, 0, [Piece(stored, document, 0, 0, 0)], text)


def stored_texts(built: Built) -> list[StoredText]:
    parts = {own.receipt.job: own for mix in mix_parts(built).values() for own in mix}
    return [
        StoredText(receipt, file, parts.get(job) or SourceRows(Judged(origin), file.split))
        for _, receipts in closed(built)
        for receipt in receipts
        if (origin := built.receipts.get(job := receipt.spec["job"]))
        if job in parts or "split" not in origin.spec
        for file in files_in(receipt.stats)
    ]


def samples(built: Built) -> dict[str, dict[str, Samples]]:
    found: dict[str, dict[str, Samples]] = {}
    stored = stored_texts(built)
    for spec, _ in closed(built):
        own = [file for file in stored if file.receipt.spec["name"] == spec.name]
        splits = found[f"datasets/{spec.name}"] = {}
        for split in spec.splits:
            splits[split] = TextSamples([file for file in own if file.split == split])
            splits[split].made_from = spec.sources
    return found
