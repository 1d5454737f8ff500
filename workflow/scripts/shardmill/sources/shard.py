"""One input file, with all that is needed to read it."""

import msgspec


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
