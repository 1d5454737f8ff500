"""The job between scatter and gather. Each gather job then reads one receipt, not hundreds."""

from collections import Counter
from typing import Any

from shardmill.jobs.run import Run
from shardmill.stages.mixes.spec import MixSpec


def list_runs(spec: MixSpec, run: Run) -> dict[str, Any]:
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
