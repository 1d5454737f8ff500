"""Mark bad files for the next run, by removing them or their jobs' receipts."""

import os

from shardmill.jobs.audit import Audit
from shardmill.jobs.claims import remove_files
from shardmill.jobs.receipt import Receipt
from shardmill.paths import RESULTS


def repair(audit: Audit) -> list[str]:
    """Returns the files that the next run makes again.

    A file that cannot be made again is kept: most of it may be right.
    """
    marked = []
    for file, _, mark in audit.problems.values():
        owner = audit.owners.get(file)
        is_ours = mark.startswith(f"{RESULTS}/") and os.path.normpath(mark) == mark
        if is_ours and not (owner and os.path.exists(file) and _lacks_inputs(owner)):
            remove_files([mark])
            marked.append(file)
    return sorted(marked)


def _lacks_inputs(receipt: Receipt) -> bool:
    return not all(map(os.path.exists, receipt.read))
