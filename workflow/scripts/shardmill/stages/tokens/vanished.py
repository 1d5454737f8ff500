"""Results of a source that its present files do not account for."""

import os
from collections import Counter
from typing import NamedTuple

from shardmill.corpus.shard import Shard
from shardmill.errors import ShardmillError, some
from shardmill.fetch.bundles import BUNDLE_PREFIX
from shardmill.fetch.listing import built_files
from shardmill.jobs.claims import TEMPORARY, Claims, find_claims
from shardmill.paths import receipt_path


class Leftover(NamedTuple):
    claims: Claims
    gone: list[str]  # its files that the source no longer lists
    is_bundle: bool


def leftovers(source: str, shards: list[Shard]) -> list[Leftover]:
    """The jobs of earlier builds that are not planned, and the bundles that have lost a file."""
    files = [file for shard in shards for file in shard.files]
    keys = {shard.key for shard in shards} | {file.download.partition("/")[2] for file in files}
    doubtful = [
        claims
        for claims in find_claims(f"sources/{source}")
        if claims.key not in keys or claims.key.startswith(f"{source}/{BUNDLE_PREFIX}")
    ]
    if not doubtful:  # the usual case, in which no receipt need be read
        return []
    built, listed = built_files(source), {file.origin for file in files}
    bundled = {origin for own in built.values() if own.is_bundle for origin in own.origins}
    # A file that has only moved, alone or with its whole tree, is found by its name.
    lost = Counter(map(os.path.basename, bundled - listed))
    lost -= Counter(map(os.path.basename, listed - bundled)) if lost else Counter()
    found = []
    for claims in doubtful:
        origins, is_bundle = built.get(claims.key, ([claims.key], False))
        gone = [
            o for o in origins if o not in listed and (lost[os.path.basename(o)] or not is_bundle)
        ]
        if claims.key not in keys or (is_bundle and gone):
            found.append(Leftover(claims, gone, is_bundle))
    return found


def require_no_vanished(source: str, shards: list[Shard]) -> list[Claims]:
    """Half a corpus must not pass for all of it, and its tokens may be the only copy left.

    Returns the bundles whose files are all in other shards now.
    """
    found = [own for own in leftovers(source, shards) if has_results(own.claims)]
    where = "with the same --configfile and --directory"
    if gone := sorted({origin for own in found for origin in own.gone}):
        listed = some(gone, separator="\n  ")
        advice = f"run `shardmill clean --delete {source}` {where} to delete them for good"
        raise ShardmillError(
            f"sources.{source}: files that an earlier build read are gone, or no longer match:\n"
            f"  {listed}\nTheir results were kept. Set `frozen: true` on the source to go on "
            "using them as they are. Or bring the files back, or "
            f"{advice if shards else 'take the source out of the config'}."
        )
    if renamed := sorted({own.claims.key for own in found if not own.is_bundle}):
        raise ShardmillError(
            f"sources.{source}: an earlier build made the shards {some(renamed, 3)}, whose files "
            f"are now in bundles or have other names. Run `shardmill clean --delete` {where}, so "
            "that no text is there twice."
        )
    return [own.claims for own in found]


def has_results(claims: Claims) -> bool:
    finished = os.path.exists(receipt_path(claims.job_id))
    return finished or any(not path.endswith(TEMPORARY) for path in claims.files())
