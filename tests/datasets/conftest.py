import struct

import numpy as np
import pytest

from corpus import expected_ids, jsonl, texts


@pytest.fixture
def add_shards(project):
    """Write a shard of each size, and return all documents' ids by split."""

    def add(sizes, folder="data", seed=0):
        splits = {"train": [], "val": []}
        for number, size in enumerate(sizes):
            documents = texts(size, seed + number)
            project.write(f"{folder}/{seed + number:02}.jsonl", jsonl(documents))
            for row, ids in enumerate(expected_ids(documents), 1):
                splits["train" if row % 10 else "val"].append(ids)
        return splits

    return add


@pytest.fixture
def load(project, megatron_reader):
    """A split through its format's own loader: its blocks, or for joined formats its files."""

    def huggingface(folder, settings):
        from datasets import load_from_disk

        return load_from_disk(str(folder)).to_dict()["input_ids"]

    def litdata(folder, settings):
        from litdata import StreamingDataset, TokensLoader

        loader = TokensLoader(settings["context_length"])
        return [block.tolist() for block in StreamingDataset(str(folder), item_loader=loader)]

    def megatron(folder, settings):
        from megatron.core.datasets.utils import get_blend_from_list

        prefixes, _ = get_blend_from_list((folder / "blend.txt").read_text().split())
        files = [megatron_reader(str(project.folder / prefix)) for prefix in prefixes]
        return [[file[number].tolist() for number in range(len(file))] for file in files]

    def llmc(folder, settings):
        files = []
        for path in sorted(folder.iterdir()):
            magic, version, count, *rest = struct.unpack("<256i", path.read_bytes()[:1024])
            dtype = {(20240520, 1): "<u2", (20240801, 7): "<u4"}[magic, version]
            files.append(np.fromfile(path, dtype, offset=1024).tolist())
            assert count == len(files[-1]) and not any(rest)
        return files

    def load(name, split="train"):
        settings = project.config["datasets"][name]
        loader = {f.__name__: f for f in (huggingface, litdata, megatron, llmc)}[settings["format"]]
        return loader(project.results / "datasets" / name / split, settings)

    return load
