"""Files in an entry's folders that the build did not write."""

import os
import re
from collections.abc import Collection, Iterator

from shardmill.errors import ShardmillError, some
from shardmill.jobs.claims import find_claims
from shardmill.paths import STATE
from shardmill.stages import homes

# What `datasets`, Megatron, litdata and Snakemake leave beside the data.
_HARMLESS = re.compile(r"/cache-\w+\.arrow$|/cache/\w+_indices/|\.(lock|cnt|snakemake_timestamp)$")
_LIKE_OURS = re.compile(
    r"\.(bin|idx|mask|parquet|arrow|jsonl|jsonl\.gz|jinja)$|/(README\.md|blend\.txt|report\.html)$"
    r"|/(state|index|dataset_info|manifest|tokenizer|tokenizer_config|config)\.json$"
)


def foreign_files(entry: str, own: Collection[str]) -> Iterator[str]:
    for home in homes(entry):
        below = (f"{folder}/{name}" for folder, _, names in os.walk(home) for name in names)
        for path in [home] if os.path.isfile(home) else below:
            if path not in own and not _HARMLESS.search(path):
                yield path


def require_no_foreign_data(entry: str, own: Collection[str]) -> None:
    """A job could overwrite such a file, or a loader take it for a part of the result."""
    found = set(filter(_LIKE_OURS.search, foreign_files(entry, own)))
    for claims in find_claims(entry) if found else ():
        found.difference_update(claims.files())
    if found:
        listed = some(sorted(found), separator="\n  ")
        raise ShardmillError(
            f"there is no record that Shardmill wrote these files:\n  {listed}\n"
            "The build could overwrite them, or a loader take them for its data. Move or delete "
            f"them. If they were copied from another build, copy its {STATE} too."
        )
