"""python -m benchmarks CORPUS [SUITE ...]"""

import argparse
import os
import pkgutil
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import suites
from benchmarks.harness import Bench


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("corpus", type=Path, help="a folder of .jsonl.gz files with a `text` field")
    parser.add_argument("suites", nargs="*", default=["tokenize"], help=", ".join(names))
    parser.add_argument(
        "--tokenizer",
        action="append",
        help="a Hub id, folder or tokenizer.json; `tokenize` takes several (default: Llama 3)",
    )
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--copies", type=int, default=10, help="of the corpus, in `tokenize`")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each command under 40 s")
    parser.add_argument("--skip", action="append", default=[], help="leave out rows with this text")
    parser.add_argument("--python", default=sys.executable, help="runs Shardmill and the pool")
    parser.add_argument("--peers", default=sys.executable, help="the Python that runs other peers")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(names):
        parser.error(f"no such suite: {', '.join(unknown)}")

    print(f"{platform.platform()}, {options.cores} of {os.cpu_count()} cores")
    for name in options.suites:
        with tempfile.TemporaryDirectory(prefix="shardmill-benchmark-") as scratch:
            import_module(f"benchmarks.suites.{name}").run(Bench(options, Path(scratch)))


main()
