"""Which shards share a packing job, where starting the job costs more than packing a small shard.

Each shard still has its own part, so the sharing decides no byte.
"""

import msgspec

from shardmill.jobs.receipt import find_receipt
from shardmill.stages.datasets.spec import Dataset

TEXT_BYTES_PER_JOB = 256 << 20  # packed in about the time that importing torch takes
MOST_SHARDS_PER_JOB = 200


def share_jobs(dataset: Dataset, text_bytes: dict[str, int]) -> list[list[str]]:
    """Groups of shard keys. A group's job is named after its first.

    Finished jobs keep their shards, so that a new shard rewrites no other's part.
    """
    settings = msgspec.to_builtins(dataset)
    waiting = dict(text_bytes)
    groups = []
    for key in text_bytes:
        receipt = find_receipt(f"pack/{dataset.name}/{key}") if key in waiting else None
        if receipt and receipt.spec["dataset"] == settings:
            members = dict.fromkeys(shard["key"] for shard in receipt.spec["inputs"])
            groups.append([member for member in members if waiting.pop(member, None) is not None])

    room = -1
    for key, size in waiting.items():
        if size > room or len(groups[-1]) == MOST_SHARDS_PER_JOB:
            groups.append([])
            room = TEXT_BYTES_PER_JOB
        groups[-1].append(key)
        room -= size
    # By first shard, or finishing a build would reorder the closing job's needs and make it stale.
    return sorted(groups)
