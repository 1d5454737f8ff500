"""The job that counts the rows of a shard that is not tokenized, and notes each one's fate."""

from typing import Any

from shardmill.corpus.accounted import AccountedReader
from shardmill.jobs.run import Run
from shardmill.stages.mixes.spec import counted_fates_path
from shardmill.stages.tokens.spec import TokenizeSpec
from shardmill.stages.tokens.split import row_fates


def count_rows(spec: TokenizeSpec, run: Run) -> dict[str, Any]:
    reader = AccountedReader(spec.shard, run)
    with run.create(counted_fates_path(spec.shard.key)) as file:
        for batch in reader:
            file.write(row_fates(batch, spec.validation).data)
    return reader.stats()
