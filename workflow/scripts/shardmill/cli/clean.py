"""`shardmill clean`: results that Shardmill wrote and that the config no longer asks for."""

import os
import shutil

from shardmill.cli.options import build_parser, enter_build, require_no_build
from shardmill.config.model import Config
from shardmill.errors import ShardmillError
from shardmill.fetch.listing import list_source
from shardmill.fetch.recorded import LISTINGS, Record
from shardmill.jobs.claims import Claims, find_claims, remove_empty_folders, remove_files
from shardmill.jobs.receipt import find_receipt
from shardmill.paths import MANIFEST, MANIFEST_JOB, STATE, TOKENS_MANIFEST
from shardmill.stages.tokens.models import MODELS, remote_models
from shardmill.stages.tokens.vanished import has_results, leftovers


def main(arguments: list[str]) -> None:
    parser = build_parser("clean")
    parser.add_argument(
        "--delete",
        nargs="*",
        metavar="SOURCE",
        help="remove them; of the sources named, also the results whose inputs are gone",
    )
    parser.add_argument(
        "--listings",
        nargs="*",
        metavar="SOURCE",
        help="instead, forget the remote files and Hub commits of these sources, or of all",
    )
    options = parser.parse_args(arguments)
    config = enter_build(options)
    for name in {*(options.delete or ()), *(options.listings or ())} - config.sources.keys():
        raise ShardmillError(f"no source `{name}`; the sources are {', '.join(config.sources)}.")
    if options.listings is not None:
        _forget_listings(
            options.listings or [*config.sources, *(f"_{n}" for n in config.decontaminate), MODELS]
        )
        return
    unwanted, spared = _unwanted(config, options.delete or [])
    files = [path for claims in unwanted for path in claims.files()]
    shown = [path for path in files if not path.startswith(STATE)]
    amount = f"{len(shown):,} file(s), {sum(map(os.path.getsize, files)) / 1e6:,.1f} MB"
    if options.delete is not None:
        require_no_build()
    for path in shown:
        print(path)
    for name in sorted(spared):
        print(
            f"Inputs of {name} are gone, so their results cannot be built again and are kept. "
            f"`--delete {name}` removes those too."
        )
    if not unwanted:
        print("Nothing else to clean." if spared else "Nothing to clean.")
    elif options.delete is None:
        print(f"{amount}. Add --delete to remove them.")
    else:
        manifest = find_receipt(MANIFEST_JOB)
        if manifest and {claims.job_id for claims in unwanted}.intersection(manifest.needs):
            remove_files([MANIFEST, TOKENS_MANIFEST])  # they list what is about to go
        for claims in unwanted:
            claims.retire()
        remove_empty_folders(files)
        print(f"Removed {amount}.")


def _forget_listings(names: list[str]) -> None:
    for name in names:
        if os.path.isdir(f"{LISTINGS}/{name}"):
            shutil.rmtree(f"{LISTINGS}/{name}")
    print(f"The next run lists {', '.join(names)} afresh, and rebuilds the files that changed.")


def _unwanted(config: Config, named: list[str]) -> tuple[list[Claims], set[str]]:
    """Also the sources whose results are spared, because their inputs are gone."""
    unwanted, spared = set(), set()
    for claims in find_claims():
        section, name = claims.entry.split("/")
        if section == "build":
            uses = {
                "tokenizer": config.sources and config.tokenizer,
                "benchmarks": config.decontaminate,
                "curation": config.drops_rows(),
                "models": remote_models(config),
            }
            is_asked_for = bool(uses.get(name, True))
        else:
            is_asked_for = name in getattr(config, section)
        if not is_asked_for:
            unwanted.add(claims)
    for name, source in config.sources.items():
        shards = list_source(Record(name), source, missing_ok=True).shards
        downloads = {file.download for shard in shards for file in shard.files}
        unlisted = {own.claims: own.gone for own in leftovers(name, shards)}
        for claims in find_claims(f"sources/{name}"):
            is_idle = {
                "tokenize": not config.is_tokenized(name),
                "download": claims.job_id not in downloads,
            }
            if claims not in unlisted and not is_idle.get(claims.job_id.partition("/")[0]):
                continue
            can_be_rebuilt = all(map(os.path.exists, unlisted.get(claims, ())))
            if can_be_rebuilt or name in named or not has_results(claims):
                unwanted.add(claims)
            else:
                spared.add(name)
    return sorted(unwanted), spared
