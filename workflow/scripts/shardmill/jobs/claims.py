"""Which files are Shardmill's own.

A job adds each path to its claims before creating the file. Claims outlive receipts, failures and
kills, so leftovers can be removed without ever touching a file that someone else put there.
"""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from shardmill.paths import CLAIMS, RESULTS, receipt_path

TEMPORARY = ".shardmill-tmp"


class Claims(NamedTuple):
    entry: str  # always "<section>/<name>"
    job_id: str

    @property
    def path(self) -> Path:
        return Path(f"{CLAIMS}/{self.entry}/{self.job_id}.txt")

    @property
    def key(self) -> str:
        return self.job_id.partition("/")[2]

    def add(self, paths: Iterable[str]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            # The line break comes first, so a line that a full disk cut short swallows no other.
            file.write("".join(f"\n{path}" for path in paths))

    def files(self, ending: str = "") -> list[str]:
        """The claimed files that exist."""
        lines = self.path.read_text("utf-8", "replace").split("\n")
        return [p for p in dict.fromkeys(lines) if p.endswith(ending) and os.path.isfile(p)]

    def remove_temporaries(self) -> None:
        records = (str(self.path), receipt_path(self.job_id))
        remove_files([*self.files(TEMPORARY), *(record + TEMPORARY for record in records)])

    def keep_only(self, kept: Collection[str]) -> None:
        """Remove the claimed files that are not in `kept`, and give up the claims to them."""
        claimed = self.files()
        remove_files(path for path in claimed if path not in kept)
        write_whole(str(self.path), "\n".join(p for p in claimed if p in kept).encode())

    def retire(self, spared: Collection[str] = ()) -> None:
        """Remove the job's files and every record of it."""
        self.remove_temporaries()
        files = [path for path in self.files() if path not in spared]
        remove_files([receipt_path(self.job_id), *files, str(self.path)])


def find_claims(entry: str = "") -> Iterator[Claims]:
    """The claims of every job that ever started for `entry`, or for any entry."""
    for folder, _, names in sorted(os.walk(os.path.join(CLAIMS, entry))):
        for name in sorted(names):
            if name.endswith(".txt"):
                section, owner, job_id = f"{folder}/{name}"[len(CLAIMS) + 1 :].split("/", 2)
                yield Claims(f"{section}/{owner}", job_id.removesuffix(".txt"))


def remove_files(paths: Iterable[str]) -> None:
    for path in paths:
        Path(path).unlink(missing_ok=True)


def remove_empty_folders(files: Iterable[str]) -> None:
    """Remove the folders that held `files`, short of the top ones, which running jobs share."""
    folders = {folder for path in files for folder in Path(path).relative_to(RESULTS).parents[:-2]}
    for folder in sorted(folders, reverse=True):
        if not folder.parts[0].startswith("."):
            with contextlib.suppress(OSError):  # not empty
                (RESULTS / folder).rmdir()


def write_whole(path: str, content: bytes) -> None:
    """Write a small record so that a kill leaves the old one or the new one."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    Path(path + TEMPORARY).write_bytes(content)
    os.replace(path + TEMPORARY, path)
