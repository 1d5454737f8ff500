"""`shardmill clean`: results that Shardmill wrote and that the config no longer asks for."""

import os
import shutil

from shardmill.cli.options import build_parser, enter_build, require_no_build
from shardmill.config.model import Config
from shardmill.errors import ShardmillError
from shardmill.fetch.listing import list_shards
from shardmill.fetch.recorded import LISTINGS
from shardmill.inspect.manifest import MANIFEST_JOB
from shardmill.jobs.claims import Claims, find_claims, remove_empty_folders, remove_files
from shardmill.jobs.receipt import find_receipt
from shardmill.paths import MANIFEST, STATE, TOKENS_MANIFEST
from shardmill.stages.tokens.vanished import orphaned_claims


def main(arguments: list[str]) -> None:
    parser = build_parser("clean")
    parser.add_argument("--delete", action="store_true", help="remove them")
    parser.add_argument(
        "--listings",
        nargs="*",
        metavar="SOURCE",
        help="instead, forget the remote files and Hub commits of these sources, or of all",
    )
    options = parser.parse_args(arguments)
    config = enter_build(options)
    if options.listings is not None:
        _forget_listings(options.listings or list(config.sources), config)
        return
    unwanted = _unwanted(config)
    files = [path for claims in unwanted for path in claims.files()]
    shown = [path for path in files if not path.startswith(STATE)]
    amount = f"{len(shown):,} file(s), {sum(map(os.path.getsize, files)) / 1e6:,.1f} MB"
    if options.delete:
        require_no_build()
    print(*shown, sep="\n", end="\n" * bool(shown))
    if not unwanted:
        print("Nothing to clean.")
    elif not options.delete:
        print(f"{amount}. Add --delete to remove them.")
    else:
        manifest = find_receipt(MANIFEST_JOB)
        if manifest and {claims.job_id for claims in unwanted}.intersection(manifest.needs):
            remove_files([MANIFEST, TOKENS_MANIFEST])  # they list what is about to go
        for claims in unwanted:
            claims.retire()
        remove_empty_folders(files)
        print(f"Removed {amount}.")


def _forget_listings(names: list[str], config: Config) -> None:
    for name in set(names) - config.sources.keys():
        raise ShardmillError(f"no source `{name}`; the sources are {', '.join(config.sources)}.")
    for name in names:
        if os.path.isdir(f"{LISTINGS}/{name}"):
            shutil.rmtree(f"{LISTINGS}/{name}")
    print(f"The next run lists {', '.join(names)} afresh, and rebuilds the files that changed.")


def _unwanted(config: Config) -> list[Claims]:
    def is_named(claims: Claims) -> bool:
        section, name = claims.entry.split("/")
        if section == "build":
            return name != "tokenizer" or bool(config.sources)
        entry = getattr(config, section).get(name)
        if entry and claims.job_id.startswith("tokenize/"):
            return bool(entry.tokenize)
        return entry is not None

    unwanted = {claims for claims in find_claims() if not is_named(claims)}
    for name, source in config.sources.items():
        shards = list_shards(name, source, missing_ok=True)
        unwanted.update(orphaned_claims(name, shards))
        downloads = {shard.download for shard in shards}
        unwanted.update(
            claims
            for claims in find_claims(f"sources/{name}")
            if claims.job_id.startswith("download/") and claims.job_id not in downloads
        )
    return sorted(unwanted)
