import resource
import shutil
import sys

import pyarrow.parquet as pq
import pytest

from corpus import jsonl, texts
from project import run

CAP = 400 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux applies RLIMIT_DATA to all memory")
def test_a_mix_four_times_the_memory_cap_builds_as_one_part(project, monkeypatch):
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")  # mimalloc reserves 1 GB unused
    project.write("data/x.jsonl", jsonl(texts(200, words=(2000, 4000))))
    mix = {"tokens": "290M", "weights": {"web": 1}, "max_epochs": 999, "parquet": True, "parts": 1}
    project.config["mixes"] = {"m": mix}
    capped = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))}
    run(project.command("run", "--cores", "1"), project.folder, **capped)

    parquet = pq.read_metadata(project.results / "mixes/m/train/part-00000.parquet")
    text = sum(parquet.row_group(n).total_byte_size for n in range(parquet.num_row_groups))
    tokens = (project.results / "mix-tokens/m/train/part-00000.bin").stat().st_size
    assert text + tokens > 4 * CAP
    assert parquet.num_rows == project.manifest["mixes"]["m"]["splits"]["train"]["documents"]
    shutil.rmtree(project.results)
