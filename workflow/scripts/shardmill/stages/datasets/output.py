"""What the jobs that write a dataset's files share."""

from collections.abc import Iterator
from importlib.metadata import version

from shardmill.formats.catalog import FORMATS, format_module
from shardmill.formats.dataset_files import Columns, Folder
from shardmill.formats.documents import Documents
from shardmill.jobs.run import Run
from shardmill.stages.datasets.kept import read_span
from shardmill.stages.datasets.spec import Dataset, Stats, TokenRange


class Output:
    def __init__(self, dataset: Dataset, run: Run, total_tokens: int) -> None:
        self.module = format_module(dataset.format)
        self._dataset, self._run = dataset, run
        self._tokens_read, self._total_tokens = 0, total_tokens

    def folder(self, split: str) -> Folder:
        path, run = self._dataset.folder(split), self._run
        return Folder(
            lambda name: run.create(f"{path}/{name}"), lambda name: run.stage(f"{path}/{name}")
        )

    def read(self, spans: list[TokenRange]) -> Iterator[Documents]:
        for span in spans:
            for documents in read_span(span, self._dataset):
                self._advance(documents)
                yield documents

    def watched(self, batches: Iterator[Columns]) -> Iterator[Columns]:
        for columns in batches:
            self._advance(columns["input_ids"])
            yield columns

    def _advance(self, documents: Documents) -> None:
        self._tokens_read += len(documents.ids)
        self._run.progress(self._tokens_read, self._total_tokens)

    def finish(self, stats: Stats) -> Stats:
        if library := FORMATS[self._dataset.format].library:
            self._run.versions[library] = version(library)
        if index := getattr(self.module, "INDEX", None):
            # Or a build that stops here would leave a folder that opens, half old and half new.
            self._run.outdates = [f"{self._dataset.folder(p.split)}/{index}" for p in stats.parts]
        return stats
