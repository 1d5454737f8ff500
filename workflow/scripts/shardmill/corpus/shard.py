"""One input file, with all that is needed to read it."""

import os

import msgspec

from shardmill.corpus.template import parse_template


class Remote(msgspec.Struct, frozen=True):
    """It holds no commit, so a file that a new commit leaves alone is not built again."""

    url: str  # without credentials
    size: int | None
    version: str  # changes with the content: the Hub's hash, an ETag or a date


class Shard(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    source: str
    name: str  # escaped, and unique in its source
    subset: str = ""
    path: str  # of a remote file, its download
    remote: Remote | None = None
    download: str = ""  # the job that writes `path`

    format: str
    compression: str = ""
    per_line: bool = False
    delimiter: str = ""
    quotes: bool = True
    reader: str = ""
    in_dataset: bool = False  # rows are counted, and absent fields are null, as in `datasets`
    # A slice takes these rows of the file. The shard's own rows still count from 0.
    start: int = 0
    stop: int | None = None

    field: str = "text"
    template: str = ""
    messages: str = ""
    transform: str = ""
    chat_template: str = ""  # the user's file, if the shard may hold chats
    # Whether the fields of these names belong to the chat beside them.
    tools: bool = True
    system: bool = True

    @property
    def key(self) -> str:
        return f"{self.source}/{self.name}"

    @property
    def origin(self) -> str:
        """The file as the user knows it."""
        return self.remote.url if self.remote else self.path

    @property
    def may_hold_chats(self) -> bool:
        return bool(self.messages or self.transform)

    @property
    def whole_rows(self) -> bool:
        """Whether readers give each row as a dict, instead of the value of `field`."""
        return bool(self.template or self.may_hold_chats)

    def identity(self) -> "Shard":
        """Equal for the shards of two sources that read the same rows."""
        # Each source has its own download, and may spell a local path in its own way.
        path = "" if self.remote else os.path.realpath(self.path)
        return msgspec.structs.replace(self, source="", name="", subset="", path=path, download="")

    def fields(self) -> list[str] | None:
        """The fields that are read, or None for all."""
        if self.template:
            return list(dict.fromkeys(f.name for f in parse_template(self.template).fields))
        return None if self.transform else [self.messages or self.field]

    def optional_fields(self) -> list[str]:
        """The fields that are read too, if the file has them."""
        return [name for name in ("tools", "system") if self.may_hold_chats and getattr(self, name)]
