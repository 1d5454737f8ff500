import pyarrow.parquet as pq
import pytest

from corpus import jsonl, texts


@pytest.fixture
def mixing(project):
    """A project with two sources of two subsets each, and their rows by (source, subset)."""
    project.rows, project.config["sources"] = {}, {}
    project.config["validation"] = {"fraction": 0}
    for source, words in (("short", (1, 6)), ("long", (60, 120))):
        project.config["sources"][source] = {"files": f"{source}/{{subset}}/*.jsonl"}
        for subset, sizes in (("a", (211, 0, 90)), ("b", (157,))):
            for number, size in enumerate(sizes):
                rows = texts(size, f"{source}{subset}{number}", words)
                project.write(f"{source}/{subset}/{number}.jsonl", jsonl(rows))
                project.rows.setdefault((source, subset), []).extend(rows)

    def parts(folder, split, suffix, mix="m"):
        return sorted((project.results / folder / mix / split).glob(f"*{suffix}"))

    project.parts = parts
    project.mix_rows = lambda split="train", mix="m": [
        row
        for part in parts("mixes", split, ".parquet", mix)
        for row in pq.read_table(part).to_pylist()
    ]
    project.mix_documents = lambda split="train", mix="m": [
        ids
        for part in parts("mix-tokens", split, ".bin", mix)
        for ids in project.documents(part.with_suffix(""))
    ]
    return project
