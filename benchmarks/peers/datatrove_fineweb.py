"""datatrove's pipeline for FineWeb: its four filters or, with a model and a tokenizer, all of it.

datatrove_fineweb.py WORKERS FOLDER FILES [LANGUAGE_MODEL TOKENIZER]
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import filters
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.formatters import PIIFormatter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter, ParquetWriter


class LocalLanguageFilter(filters.LanguageFilter):
    def filter(self, doc):
        if self.model._model is None:  # in place of its download
            import fasttext

            self.model._model = fasttext.load_model(sys.argv[4])
        return super().filter(doc)


if __name__ == "__main__":
    workers, folder, tasks = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    rules = [
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
    ]
    language = [LocalLanguageFilter(["en"])] if sys.argv[4:] else []
    stages = [([JsonlReader(folder), *language, *rules, JsonlWriter("kept")], tasks)]
    if sys.argv[4:]:
        unique = [JsonlReader("kept"), minhash.MinhashDedupFilter("removed"), PIIFormatter()]
        tokenizer = DocumentTokenizer("tokens", sys.argv[5], shuffle_documents=False)
        stages += [
            ([JsonlReader("kept"), minhash.MinhashDedupSignature("signatures")], tasks),
            (
                [minhash.MinhashDedupBuckets("signatures", "pairs")],
                minhash.MinhashConfig().num_buckets,
            ),
            ([minhash.MinhashDedupCluster("pairs", "removed")], 1),
            ([*unique, ParquetWriter("clean"), tokenizer], tasks),
        ]
    for pipeline, count in stages:
        LocalPipelineExecutor(pipeline, tasks=count, workers=workers).run()
