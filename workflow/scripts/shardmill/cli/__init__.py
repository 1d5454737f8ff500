"""The `shardmill` command. Each subcommand is a module here with a `main(arguments)`."""

import os
import sys
from importlib import import_module

from shardmill import __version__
from shardmill.errors import ShardmillError
from shardmill.printable import printable

COMMANDS = {
    "init": "start a project in a folder, with the demo's config and corpus",
    "preview": "before a build: show a document of each source, and estimate tokens, disk and time",
    "run": "build; takes Snakemake's arguments, such as --cores 8 or -n",
    "verify": "check a build's files, counts and splits; --repair marks bad files for the next run",
    "locate": "trace a sample to its source rows, or a row to its samples",
    "clean": "list the files that can go, with their sizes; --delete and --free remove them",
}


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command == "--version":
        print(__version__)
    elif command in ("-h", "--help"):
        print(_usage())
    elif command in (*COMMANDS, "job", "worker", "apart"):  # the last three are for jobs
        try:
            import_module(f"{__name__}.{command}").main(arguments)
        except BrokenPipeError:  # as with `| head`
            os._exit(1)
        except (ShardmillError, OSError) as error:
            sys.exit(printable(f"Error: {error}"))
    else:
        sys.exit(f"Error: unknown command `{command}`\n\n{_usage()}")


def _usage() -> str:
    commands = "".join(f"\n  {name:9}{summary}" for name, summary in COMMANDS.items())
    return f"usage: shardmill COMMAND [--help]\n{commands}"
