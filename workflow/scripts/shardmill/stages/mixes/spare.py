"""The ids of a mix can go once its datasets are made. Its indexes stay, for `locate`."""

import os
from collections.abc import Iterator

from shardmill.jobs.built import Built
from shardmill.jobs.receipt import Receipt
from shardmill.stages.mixes.spec import lines_path, token_prefix


def spare_files(built: Built, frozen: set[str]) -> Iterator[tuple[str, Receipt, str]]:
    datasets = built.of_rule("index_dataset") + built.of_rule("close_text")
    used = {name for dataset in datasets for name in dataset.spec["sources"]}
    for mix in (own.key for own in built.of_rule("close_mix")):
        if mix in used and _can_be_made_again(built, mix, frozen):
            for part in built.of_rule("gather", mix):
                for path in (f"{token_prefix(part.key)}.bin", lines_path(part.key)):
                    yield f"the tokens of the mix {mix}", part, path


def _can_be_made_again(built: Built, mix: str, frozen: set[str]) -> bool:
    """From its sources' tokens alone, or from files that are still there."""
    for scatter in built.of_rule("scatter", mix):
        takes_text = scatter.spec["with_text"] or scatter.spec.get("with_fields")
        for job in (member["job"] for member in scatter.spec["members"]):
            is_there = job.split("/")[1] not in frozen
            is_there = is_there and all(map(os.path.exists, built.receipts[job].read))
            if (takes_text or not job.startswith("tokenize/")) and not is_there:
                return False
    return True
