"""A download can go, unless its source is frozen: it may then be the last copy."""

from collections.abc import Iterator

from shardmill.jobs.built import Built, name_of
from shardmill.jobs.receipt import Receipt


def spare_files(built: Built, frozen: set[str]) -> Iterator[tuple[str, Receipt, str]]:
    """Each file, with a title for its kind and the receipt that lists it."""
    for download in built.of_rule("download"):
        for path in download.files if name_of(download) not in frozen else ():
            yield f"the downloads of {name_of(download)}", download, path
