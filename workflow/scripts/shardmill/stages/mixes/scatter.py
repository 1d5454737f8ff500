"""The jobs that copy the selected rows into sorted runs, and list those."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from shardmill.jobs.receipt import load_receipt
from shardmill.jobs.run import Run
from shardmill.stages.mixes import runs
from shardmill.stages.mixes.extract import extract
from shardmill.stages.mixes.picks import Picks
from shardmill.stages.mixes.runs import Records, RunWriter
from shardmill.stages.mixes.spec import MixSpec, ScatterSpec, scratch_folder, split_positions
from shardmill.tokenizer.encoder import warm_encoder

# Every gather job reads a piece of every run. Past this many, one more pass here is cheaper.
MOST_RUNS = 8


def scatter(spec: ScatterSpec, run: Run) -> dict[str, Any]:
    splits = split_positions(load_receipt(f"select_rows/{spec.mix}").stats["documents"])
    encoder = warm_encoder()
    width = np.dtype(encoder.frozen.dtype).itemsize + spec.with_loss
    weights: Counter[str] = Counter()
    counts: dict[str, dict[str, Counter[str]]] = {split: {} for split in splits}

    def extracted() -> Iterator[Records]:
        for done, member in enumerate(spec.members):
            number = spec.first_member + done
            picks = Picks(spec.mix, number)
            for records in extract(member, picks, spec, encoder, run.threads):
                records.entries["member"] = number
                for split, positions in splits.items():
                    at = records.entries["position"]
                    own = records.entries[(at >= positions.start) & (at < positions.stop)]
                    weights[split] += runs.weight(own)
                    counts[split].setdefault(str(member.label), Counter()).update(
                        documents=len(own), tokens=int(own["token_bytes"].sum()) // width
                    )
                run.progress(done, len(spec.members))
                yield records

    prefix = f"{scratch_folder(spec.mix)}/{spec.number:03d}"
    paths = f"{prefix}.data", f"{prefix}.index"
    with run.create(paths[0]) as data, run.create(paths[1]) as index:
        writer = RunWriter(data, index)
        for buffer in _buffers(extracted()):
            writer.add(buffer.sorted())
            writer.end_run()
    if len(writer.edges) > MOST_RUNS + 1:
        first_pass = [(data.name, index.name, writer.edges)]
        # Creating a path again leaves the first file a temporary, which goes with the job.
        with run.create(paths[0]) as data, run.create(paths[1]) as index:
            writer = RunWriter(data, index)
            for split, positions in splits.items():
                density = weights[split] / max(len(positions), 1)
                for records in runs.merge(first_pass, positions, density):
                    writer.add(records)
            writer.end_run()
    return {
        "runs": [*paths, writer.edges],
        "weights": weights,
        "counts": counts,
        "dtype": encoder.frozen.dtype,
    }


def list_runs(spec: MixSpec, run: Run) -> dict[str, Any]:
    """So that each gather job reads one receipt, and not hundreds."""
    selection, *scatters = (receipt.stats for receipt in run.needed())
    weights: Counter[str] = Counter()
    for stats in scatters:
        weights.update(stats["weights"])
    return {
        "documents": selection["documents"],
        "weights": weights,
        "runs": [stats["runs"] for stats in scatters],
        "dtype": scatters[0]["dtype"],
    }


def _buffers(batches: Iterable[Records]) -> Iterator[Records]:
    held: list[Records] = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += runs.weight(batch.entries)
        if size >= runs.WINDOW_BYTES:
            yield runs.join(held)
            held, size = [], 0
    yield runs.join(held)
