"""Time whole commands, each in an empty folder."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from isal import igzip

from shardmill.paths import receipt_path
from shardmill.printable import format_table

ROOT = Path(__file__).resolve().parents[1]
LLAMA_3 = "meta-llama/Meta-Llama-3-8B"
LONG_SECONDS = 40  # a longer command is run once

Command = Sequence[str | Path | int]


class Timing(NamedTuple):
    name: str
    seconds: float  # the median
    peak_mb: int  # of the largest process
    folder: Path  # holds the last run's output

    @property
    def manifest(self) -> dict[str, Any]:
        return json.loads((self.folder / "results/manifest.json").read_text())


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.cores: int = options.cores
        self.scratch = scratch
        self.corpus: Path = options.corpus.resolve()
        self.files = sorted(self.corpus.rglob("*.jsonl.gz"))
        if not self.files:
            sys.exit(f"{self.corpus} holds no .jsonl.gz file")
        self._made = 0

    @cached_property
    def tokenizers(self) -> dict[str, str]:
        """Local files by name, so that no timing includes a download."""
        names = self.options.tokenizer or [LLAMA_3]
        return {os.path.basename(name): _local_tokenizer(name) for name in names}

    @property
    def tokenizer(self) -> str:
        return next(iter(self.tokenizers.values()))

    def new_path(self, suffix: str = "") -> Path:
        self._made += 1
        return self.scratch / f"{self._made}{suffix}"

    def snakemake(self, config: dict[str, Any], *arguments: str) -> Command:
        config_file = self.new_path(".json")
        config_file.write_text(json.dumps(config, default=str))
        return [
            *(self.options.python, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"),
            *("--cores", self.cores, "--configfile", config_file, *arguments),
        ]

    def job(self, job_id: str) -> Command:
        """One job of a finished build by itself, on one thread. It removes the manifest."""
        again = 'rm "$0" && exec "$@"'  # a job that finds its receipt has nothing to do
        job = [self.options.python, "-m", "shardmill", "job", job_id, 1]
        return ["sh", "-c", again, receipt_path(job_id), *job]

    def peer(self, name: str, *arguments: str | Path | int, python: str = "") -> Command:
        return [
            python or self.options.peers,
            "-P",
            ROOT / "benchmarks" / "peers" / f"{name}.py",
            *arguments,
        ]

    def time(self, name: str, command: Command, folder: Path | None = None) -> Timing | None:
        """Run `command` in an empty folder, or in `folder` as it is. None if it is skipped."""
        if any(text in name for text in self.options.skip):
            return None
        where = folder or self.new_path()
        runs: list[tuple[float, int]] = []
        while len(runs) < self.options.repeat and not (runs and runs[0][0] > LONG_SECONDS):
            if folder is None:
                shutil.rmtree(where, ignore_errors=True)
                where.mkdir()
            os.sync()  # or this command would pay for the last one's writes
            runs.append(self._run(command, where))
        seconds = sorted(runs)[len(runs) // 2][0]
        return Timing(name, seconds, max(peak for _, peak in runs), where)

    def _run(self, command: Command, folder: Path) -> tuple[float, int]:
        log = self.scratch / "last.log"
        with log.open("w") as output:
            # A child's peak memory starts at its parent's, so a small process does the measuring.
            measured = subprocess.run(
                [sys.executable, "-S", ROOT / "benchmarks" / "measure.py", *map(str, command)],
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=output,
            )
        if measured.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read_text()[-3000:]}")
        seconds, peak_mb = measured.stdout.split()
        return float(seconds), int(peak_mb)


def report(title: str, timings: Sequence[Timing | None]) -> None:
    """Print a table. The last column is each row's time over the first row's."""
    rows = [timing for timing in timings if timing]
    cells = [
        [row.name, f"{row.seconds:7.2f}", row.peak_mb, f"{row.seconds / rows[0].seconds:6.2f}x"]
        for row in rows
    ]
    print("\n" + format_table([title, "seconds", "peak MB", "   time"], cells), flush=True)


def join_files(files: Sequence[Path], folder: Path, count: int) -> list[Path]:
    """The same text as `count` files. Each is one gzip member: gigatoken stops after the first."""
    folder.mkdir()
    joined = [folder / f"part-{number}.jsonl.gz" for number in range(count)]
    for number, path in enumerate(joined):
        with igzip.open(path, "wb") as output:
            for file in files[number::count]:
                output.write(igzip.decompress(file.read_bytes()))
    return joined


def _local_tokenizer(name: str) -> str:
    if os.path.exists(name):
        return os.path.abspath(f"{name}/tokenizer.json" if os.path.isdir(name) else name)
    from huggingface_hub import snapshot_download

    wanted = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"]
    return os.path.join(snapshot_download(name, allow_patterns=wanted), "tokenizer.json")
