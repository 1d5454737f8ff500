"""The `shardmill` command. Each subcommand is a module here with a `main(arguments)`."""

import sys
from importlib import import_module

from shardmill import __version__
from shardmill.errors import ShardmillError

COMMANDS = {
    "init": "start a project in a folder, with the demo's config and corpus",
    "run": "build; takes Snakemake's arguments, such as --cores 8 or -n",
    "clean": "list the results that the config no longer asks for; --delete removes them",
}


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command == "--version":
        print(__version__)
    elif command in ("-h", "--help"):
        print(_usage())
    elif command in (*COMMANDS, "job"):  # `job` is what the rules call
        try:
            import_module(f"{__name__}.{command}").main(arguments)
        except (ShardmillError, OSError) as error:
            sys.exit(f"Error: {error}")
    else:
        sys.exit(f"Error: unknown command `{command}`\n\n{_usage()}")


def _usage() -> str:
    commands = "".join(f"\n  {name:9}{summary}" for name, summary in COMMANDS.items())
    return f"usage: shardmill COMMAND [--help]\n{commands}"
