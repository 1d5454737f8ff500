"""`shardmill clean`: results that the config no longer asks for, and those that can be spared."""

import contextlib
import os
import shutil
import sys
from itertools import chain, groupby
from operator import itemgetter

from shardmill import stages
from shardmill.cli.options import build_parser, enter_build, require_no_build
from shardmill.config.model import Config
from shardmill.errors import ShardmillError
from shardmill.fetch.listing import list_source
from shardmill.fetch.recorded import LISTINGS, Record
from shardmill.jobs.built import last_build
from shardmill.jobs.claims import (
    Claims,
    find_claims,
    remove_empty_folders,
    remove_files,
    write_whole,
)
from shardmill.jobs.execute import execute
from shardmill.jobs.receipt import Receipt, find_receipt
from shardmill.paths import MANIFEST, MANIFEST_JOB, STATE, TOKENS_MANIFEST, UNFINISHED, receipt_path
from shardmill.printable import format_table, short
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
        "--free",
        action="store_true",
        help="remove the downloads, and the tokens of mixes whose datasets are finished",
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
    if options.free:
        _free(config)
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
    if options.delete is None and (spare := _spare_files(config)):
        print(
            f"\n{_sizes(spare)}\nAdd --free to remove these. Only a job that needs one remakes it."
        )


def _spare_files(config: Config) -> list[tuple[str, Receipt, str]]:
    """Only of a finished build."""
    if not os.path.exists(MANIFEST) or os.path.exists(UNFINISHED):
        return []
    built, frozen = last_build(), {name for name, own in config.sources.items() if own.frozen}
    if built.missing or any(receipt.format == 1 for receipt in built.receipts.values()):
        return []
    each = (own.spare_files(built, frozen) for own in stages.modules("spare", built.sections()))
    return [spare for spare in chain(*each) if os.path.isfile(spare[2])]


def _sizes(spare: list[tuple[str, Receipt, str]]) -> str:
    kinds = groupby(spare, itemgetter(0))
    sizes = ((title, [os.path.getsize(path) for *_, path in own]) for title, own in kinds)
    rows = [[title, len(own), short(sum(own), "B")] for title, own in sizes]
    return format_table(["the build can spare", "files", "size"], rows)


def _free(config: Config) -> None:
    require_no_build()
    if not (spare := _spare_files(config)):
        print("Nothing to free. Only a finished build has files to spare.")
        return
    sizes = _sizes(spare)
    write_whole(UNFINISHED, b"")  # if this is interrupted, the next run writes the manifest
    remove_files([MANIFEST, receipt_path(MANIFEST_JOB)])
    for _, receipt, path in spare:
        if not receipt.is_scratch:
            receipt.freed = list(dict.fromkeys([*receipt.freed, path]))
            receipt.save()
        remove_files([path])
    with contextlib.redirect_stdout(None):
        if not execute(MANIFEST_JOB, 1):
            sys.exit(1)
    print(f"{sizes}\nThese were removed.")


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
            any_frozen = any(source.frozen for source in config.sources.values())
            is_asked_for = bool(uses.get(name, True)) or any_frozen
        else:
            is_asked_for = name in getattr(config, section)
        if not is_asked_for:
            unwanted.add(claims)
    for name, source in config.sources.items():
        if source.frozen:
            continue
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
