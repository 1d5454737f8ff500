"""The options that name a build, shared by the commands that look at one."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from shardmill.cli import COMMANDS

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


def enter_build(options: argparse.Namespace) -> "Config":
    """Move to the build's directory and load its config."""
    from shardmill.config.load import read_config_files, resolve_config

    os.chdir(options.directory)
    return resolve_config(read_config_files(options.configfile), options.configfile)[0]
