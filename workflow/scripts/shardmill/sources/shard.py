"""One input file, with all that is needed to read it."""

import msgspec

# How much text a byte of each kind of file holds, roughly. Used for threads and resources only.
_EXPANSION = {"gzip": 3, "zstd": 3, "xz": 4, "bz2": 4, "parquet": 2}


class Shard(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    source: str
    name: str  # escaped, and unique in its source
    subset: str = ""
    path: str
    format: str
    compression: str = ""
    field: str = "text"
    per_line: bool = False

    @property
    def key(self) -> str:
        return f"{self.source}/{self.name}"

    def files(self) -> list[str]:
        """The local files whose change makes this shard's results stale."""
        return [self.path]

    def text_bytes(self, file_bytes: int) -> int:
        return file_bytes * _EXPANSION.get(self.compression or self.format, 1)
