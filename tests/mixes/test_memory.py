import resource
import shutil
import sys

import pyarrow.parquet as pq
import pytest

from corpus import jsonl, texts
from project import run
from shardmill.stages.mixes import budget, extract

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


def test_repeats_are_selected_and_copied_in_batches_that_decide_no_byte(project, monkeypatch):
    project.write("data/x.jsonl", jsonl(texts(100, words=(1, 2))))
    mix = {"tokens": "20K", "weights": {"web": 1}, "max_epochs": 99, "parquet": True}
    project.config["mixes"] = {"m": mix}
    project.build()
    expected = project.hashes()
    shutil.rmtree(project.results)

    selected, copied = [], []
    write_picks, records = budget.write_picks, extract.Records

    def watch_selection(mix, members, pieces, run):
        pieces = list(pieces)
        selected.extend(len(rows) for _, rows, _ in pieces)
        write_picks(mix, members, pieces, run)

    def watch_copies(entries, bodies):
        copied.append(len(bodies))
        return records(entries, bodies)

    monkeypatch.setattr(budget, "write_picks", watch_selection)
    monkeypatch.setattr(extract, "Records", watch_copies)
    monkeypatch.setattr("shardmill.stages.mixes.picks.CHUNK_ROWS", 100)
    monkeypatch.setattr("shardmill.stages.mixes.picks.BATCH_PICKS", 100)
    project.build()
    assert project.hashes() == expected
    assert sum(selected) == sum(copied) > 1000 and max(selected + copied) < 200
