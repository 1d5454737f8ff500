"""A file's type, from its extensions or the source's `format`."""

import os
import re
from typing import NamedTuple

# Extension -> module of `readers`. A job imports only the ones that it needs.
FORMATS = {
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
    ".json": "json_any",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".csv": "table",
    ".tsv": "table",
    ".txt": "text",
    ".text": "text",
    ".md": "text",
    ".wet": "wet",
}
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".xz": "xz", ".bz2": "bz2"}
ARCHIVES = {".zip": "zip", ".tar": "tar"}
_SHORT_FORMS = {".tgz": ".gz", ".tzst": ".zst", ".txz": ".xz", ".tbz2": ".bz2"}
# These jump about in the file, so they cannot be read through a decompressor.
RANDOM_ACCESS = {"parquet", "arrow", "python", "zip"}
USUAL_NAMES = "text, jsonl, json, csv, tsv, parquet, arrow or wet"  # for `format`


class FileType(NamedTuple):
    stem: str  # the path without its extensions
    format: str  # empty if nothing tells; of an archive, its members' if `format` gives it
    compression: str
    archive: str


def file_type(path: str, known_format: str = "") -> FileType:
    stem, extension = os.path.splitext(path)
    is_read_by_user = known_format == "python"
    if extension.lower() in _SHORT_FORMS and not is_read_by_user:
        stem, extension = f"{stem}.tar", _SHORT_FORMS[extension.lower()]
    if compression := COMPRESSIONS.get(extension.lower(), ""):
        stem, extension = os.path.splitext(stem)
    archive = "" if is_read_by_user else ARCHIVES.get(extension.lower(), "")
    if known_format in ARCHIVES.values():
        known_format, archive = "", known_format
    file_format = known_format or ("" if archive else FORMATS.get(extension.lower(), ""))
    if not _EXTENSION.fullmatch(extension):  # as in part.00017
        stem += extension
    return FileType(stem, file_format, compression, archive)


_EXTENSION = re.compile(r"\.[^\W\d]\w*")
