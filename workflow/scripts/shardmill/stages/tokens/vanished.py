"""Results of a source whose input file is no longer among its shards."""

import os

from shardmill.corpus.shard import Shard
from shardmill.errors import ShardmillError, some
from shardmill.jobs.claims import TEMPORARY, Claims, find_claims
from shardmill.jobs.receipt import find_receipt
from shardmill.paths import receipt_path


def orphaned_claims(source: str, shards: list[Shard]) -> list[Claims]:
    """Every job of a source has a shard's key for its own."""
    keys = {shard.key for shard in shards}
    return [c for c in find_claims(f"sources/{source}") if _key(c) not in keys]


def require_no_vanished(source: str, shards: list[Shard]) -> None:
    """Half a corpus must not pass for all of it, and its tokens may be the only copy left."""
    gone = sorted(
        {_input_of(claims) for claims in orphaned_claims(source, shards) if _has_results(claims)}
    )
    if gone:
        listed = some(gone, separator="\n  ")
        raise ShardmillError(
            f"sources.{source}: files that an earlier build read are gone, or no longer match:\n"
            f"  {listed}\n"
            "Their results were kept. Bring the files back, or run `shardmill clean --delete` "
            "with the same --configfile and --directory to go on without them."
        )


def _has_results(claims: Claims) -> bool:
    finished = os.path.exists(receipt_path(claims.job_id))
    return finished or any(not path.endswith(TEMPORARY) for path in claims.files())


def _input_of(claims: Claims) -> str:
    receipt = find_receipt(claims.job_id)
    file = receipt.spec.get("shard", receipt.spec) if receipt else {}
    return str(file.get("remote", {}).get("url") or file.get("path") or _key(claims))


def _key(claims: Claims) -> str:
    return claims.job_id.split("/", 1)[1]
