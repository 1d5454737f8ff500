"""Results of a source whose input file is no longer among its shards."""

import os

from shardmill.corpus.shard import Shard
from shardmill.errors import ShardmillError, some
from shardmill.fetch.listing import built_files
from shardmill.jobs.claims import TEMPORARY, Claims, find_claims
from shardmill.paths import receipt_path


def require_no_vanished(source: str, shards: list[Shard]) -> None:
    """Half a corpus must not pass for all of it, and its tokens may be the only copy left."""
    keys, claims = {shard.key for shard in shards}, find_claims(f"sources/{source}")
    if orphans := [own for own in claims if own.key not in keys and has_results(own)]:
        files = built_files(source)
        listed = some(sorted({files.get(c.key, c.key) for c in orphans}), separator="\n  ")
        advice = (
            f"run `shardmill clean --delete {source}` with the same --configfile and --directory"
        )
        raise ShardmillError(
            f"sources.{source}: files that an earlier build read are gone, or no longer match:\n"
            f"  {listed}\nTheir results were kept. Bring the files back, or "
            + (
                f"{advice} to delete them for good."
                if shards
                else "take the source out of the config."
            )
        )


def has_results(claims: Claims) -> bool:
    finished = os.path.exists(receipt_path(claims.job_id))
    return finished or any(not path.endswith(TEMPORARY) for path in claims.files())
