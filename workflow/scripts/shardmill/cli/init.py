"""`shardmill init DIR`"""

import argparse
import shlex
import shutil
from pathlib import Path

from shardmill.cli import COMMANDS
from shardmill.errors import ShardmillError
from shardmill.paths import DEFAULT_CONFIG, workflow_root


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("shardmill init", description=COMMANDS["init"])
    parser.add_argument("directory", nargs="?", default=".", type=Path)
    directory = parser.parse_args(arguments).directory

    root = workflow_root()
    files = [path.relative_to(root) for path in (root / "config").rglob("*") if path.is_file()]
    for file in files:
        if (directory / file).exists():
            raise ShardmillError(f"{directory / file} exists, so nothing was written.")
    for file in files:
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / file, directory / file)
    print(
        f"Wrote {directory / DEFAULT_CONFIG}, which builds a small demo corpus. Next:\n"
        f"  cd {shlex.quote(str(directory))} && shardmill run --cores 2"
    )
