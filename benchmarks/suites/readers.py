"""The same documents through each reader: whole builds, and reading alone."""

import contextlib
import csv
import io
import json
import sys
import tarfile
import time
import zipfile
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip

from benchmarks.harness import Bench, Timing, report
from shardmill.config.sources import SourceConfig
from shardmill.corpus.read import FileReader
from shardmill.fetch.listing import list_source
from shardmill.fetch.recorded import Record
from shardmill.printable import format_table

CHAT_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
USER_CODE = """
import json

def text(row):
    return row["text"]

def lines(path):
    with open(path, "rb") as file:
        yield from (json.loads(line)["text"] for line in file)
"""


def run(bench: Bench) -> None:
    (data := bench.new_path()).mkdir()
    for number in range(bench.cores):  # a file for each core
        write_formats(data / str(number), bench.files[number :: bench.cores])
    (data / "rows.py").write_text(USER_CODE)
    (data / "chat.jinja").write_text(CHAT_TEMPLATE)
    tokenizer = {"name": bench.tokenizer, "chat_template": data / "chat.jinja"}

    timings, speeds = [], []
    for name, source in sources(data).items():
        config = {"tokenizer": tokenizer, "sources": {"corpus": source}}
        if timing := bench.time(name, bench.snakemake(config)):
            timings.append(timing)
            speeds.append(reading_speed(timing, source))
    report("whole build", timings)
    rows = [
        [timing.name, round(speed), f"{speeds[0] / speed:6.2f}x"]
        for timing, speed in zip(timings, speeds, strict=True)
    ]
    print("\n" + format_table(["reading alone", "MB of text/s", "   time"], rows))
    counts = {t.name: ledger(t)["documents"] for t in timings if not t.name.startswith("txt")}
    if len(set(counts.values())) > 1:
        sys.exit(f"the readers found different numbers of documents: {counts}")


def sources(data: Path) -> dict[str, dict[str, Any]]:
    def files(extension: str, **settings: Any) -> dict[str, Any]:
        return {"files": f"{data}/*.{extension}", **settings}

    plain = ["jsonl.gz", "jsonl", "json", "parquet", "arrow", "csv", "tsv", "wet.gz"]
    plain += [f"{members}-archive.{kind}" for members in ("one", "many") for kind in ("zip", "tgz")]
    templated = ["jsonl.gz", "parquet", "csv"]
    dataset = {"path": "parquet", "data_files": f"{data}/*.parquet"}
    return {
        **{extension: files(extension) for extension in plain},
        "txt, per line": files("txt", per_line=True),
        "txt, separator": files("stories", format="text", separator="<|endoftext|>"),
        "txt, paragraphs": files("stories", format="text", separator=""),
        "json, rows": files("nested", format="json", rows="data.paragraphs"),
        **{f"template, {e}": files(e, template="{id}\n{text}") for e in templated},
        "dataset, parquet": {"dataset": dataset},
        "chat, ndjson": files("ndjson", messages="messages"),
        "transform, jsonl.gz": files("jsonl.gz", transform=f"{data}/rows.py:text"),
        "reader, jsonl": files("jsonl", reader=f"{data}/rows.py:lines"),
    }


def write_formats(stem: Path, files: list[Path]) -> None:
    lines = (line for file in files for line in igzip.open(file))
    texts = list(filter(None, (json.loads(line)["text"].replace("\0", "") for line in lines)))
    rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
    encoder, path = msgspec.json.Encoder(), stem.with_suffix
    path(".jsonl").write_bytes(encoder.encode_lines(rows))
    path(".jsonl.gz").write_bytes(igzip.compress(path(".jsonl").read_bytes()))
    path(".json").write_bytes(encoder.encode(rows))
    path(".ndjson").write_bytes(encoder.encode_lines(map(as_chat, texts)))
    path(".txt").write_text("\n".join(t.replace("\n", " ") for t in texts), "utf-8")
    path(".stories").write_text("\n<|endoftext|>\n".join(texts), "utf-8")
    articles = [{"paragraphs": rows[start : start + 40]} for start in range(0, len(rows), 40)]
    path(".nested").write_bytes(encoder.encode({"version": 1, "data": articles}))
    path(".wet.gz").write_bytes(b"".join(igzip.compress(as_record(t.encode())) for t in texts))
    write_archives(f"{stem}.one-archive", {"rows.jsonl": path(".jsonl").read_bytes()})
    write_archives(f"{stem}.many-archive", {f"{n}.txt": t.encode() for n, t in enumerate(texts)})
    for extension, dialect in (".csv", csv.excel), (".tsv", csv.excel_tab):
        with path(extension).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, dialect).writerows([("id", "text"), *enumerate(texts)])
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, path(".parquet"))
    with pa.ipc.new_stream(path(".arrow"), table.schema) as writer:
        writer.write_table(table, 1000)


def as_record(content: bytes) -> bytes:
    head = b"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: http://example.org/\r\n"
    return b"%sContent-Length: %d\r\n\r\n%s\r\n\r\n" % (head, len(content), content)


def write_archives(stem: str, members: dict[str, bytes]) -> None:
    with (
        zipfile.ZipFile(f"{stem}.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped,
        igzip.open(f"{stem}.tgz", "wb") as file,
        tarfile.open(fileobj=file, mode="w|") as tarred,
    ):
        for name, content in members.items():
            zipped.writestr(name, content)
            (info := tarfile.TarInfo(name)).size = len(content)
            tarred.addfile(info, io.BytesIO(content))


def as_chat(text: str) -> dict[str, Any]:
    turns = {"user": text[: len(text) // 2], "assistant": text[len(text) // 2 :]}
    return {"messages": [{"role": role, "content": said} for role, said in turns.items()]}


def reading_speed(build: Timing, source: dict[str, Any]) -> float:
    """MB of text for each second of CPU, in the build's folder, whose tokenizer chats need."""
    with contextlib.chdir(build.folder):
        shards = list_source(Record("corpus"), SourceConfig(**source)).shards
        files = [file for shard in shards for file in shard.files]
        size = sum(len(t.encode()) for f in files for b in FileReader(f) for t in b.texts)
        started = time.process_time()
        for file in files:
            for _ in FileReader(file):
                pass
        return size / 1e6 / (time.process_time() - started)


def ledger(build: Timing) -> dict[str, Any]:
    return json.loads((build.folder / "results/manifest.json").read_text())["sources"]["corpus"]
