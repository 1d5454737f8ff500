"""The options that name a build, shared by the commands that look at one."""

import argparse
import glob
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from shardmill.cli import COMMANDS
from shardmill.errors import ShardmillError
from shardmill.printable import printable

if TYPE_CHECKING:
    from shardmill.config.model import Config


def build_parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"shardmill {command}", description=COMMANDS[command])
    parser.add_argument("--directory", "-d", default=".", help="the build's working directory")
    parser.add_argument(
        "--configfile",
        "--configfiles",
        nargs="+",
        default=[],
        type=lambda path: Path(path).absolute(),  # as in Snakemake: not relative to --directory
        help="the build's config; by default config/config.yaml in the working directory",
    )
    return parser


def inspecting_parser(command: str) -> argparse.ArgumentParser:
    parser = build_parser(command)
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    return parser


def add_cores(parser: argparse.ArgumentParser, purpose: str) -> None:
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser.add_argument(
        "--cores", "-c", type=at_least(1), default=own or 1, help=f"{purpose} (default: all here)"
    )


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return number


def answer(options: argparse.Namespace, facts: object, text: str) -> None:
    """Neither form lets a document's control characters reach the terminal."""
    print(json.dumps(facts) if options.json else printable(text), flush=True)


def require_no_build() -> None:
    if glob.glob(".snakemake/locks/*"):
        raise ShardmillError(
            "a build is running in this folder. If it was killed, delete .snakemake/locks."
        )


def enter_build(options: argparse.Namespace) -> "Config":
    """Move to the build's directory and load its config."""
    from shardmill.config.load import own_section, read_config_files, resolve_config

    os.chdir(options.directory)
    values = own_section(read_config_files(options.configfile))
    return resolve_config(values, options.configfile)[0]
