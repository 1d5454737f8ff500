import gzip
import json

import numpy as np
import pytest
from tokenizers import Tokenizer

from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import TokenShardWriter


class Exporter:
    """A project whose whole config is one export, `x`, of data/doc."""

    def __init__(self, project):
        self.project = project
        self.folder = project.results / "exports/x"
        self.entry = {
            "megatron": "data/doc",
            "tokenizer": "tok.json",
            "batch_size": 4,
            "steps_per_file": 2,
        }
        project.config = {"exports": {"x": self.entry}}

    @property
    def tokenizer(self):
        return Tokenizer.from_file(str(self.project.folder / "tok.json"))

    def random_rows(self, lengths, seed=0):
        draw, ids = np.random.default_rng(seed), sorted(self.tokenizer.get_vocab().values())
        return [draw.choice(ids, length).tolist() for length in lengths]

    def write(self, rows, dtype="uint16", cuts=None):
        """Write the rows, in pieces if there are bytes to cut at. Returns the .bin's content."""
        path = self.project.write("data/doc.bin", b"")
        writer = TokenShardWriter(path.open("wb"), str(path.with_suffix(".idx")), dtype)
        ids = np.array([i for row in rows for i in row], dtype)
        writer.add(Documents(ids, np.array(list(map(len, rows)), np.int64)))
        writer.close()
        if cuts:
            path.unlink()
            for number, piece in enumerate(np.split(ids.view(np.uint8), cuts)):
                self.project.write(f"data/doc-{number:05d}-of-{len(cuts):05d}.bin", piece.tobytes())
        return ids.tobytes()

    def names(self):
        return sorted(path.name for path in self.folder.iterdir())

    def content(self):
        return b"".join(gzip.decompress((self.folder / n).read_bytes()) for n in self.names())

    def expected(self, rows, first_row=0, edit=str):
        """What the plain way gives: `decode` and `json.dumps`, row by row."""
        tokenizer = self.tokenizer
        lines = (
            {
                "iteration": number // self.entry["batch_size"],
                "dataset_idx": 0,
                "dataset_name": self.entry.get("dataset_name", "pile"),
                "doc_ids": [0],
                "text": edit(tokenizer.decode(ids, skip_special_tokens=False)),
                "token_ids": ids,
            }
            for number, ids in enumerate(rows, first_row)
        )
        return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()

    def exported(self, **options):
        """Build, and return the first step of each file that was written."""
        ran = self.project.build(**options)
        return [int(job.split("/")[2][:5]) for job in ran if job.startswith("export/")]

    @property
    def ledger(self):
        return self.project.manifest["exports"]["x"]


@pytest.fixture
def exporter(project):
    return Exporter(project)
