"""A shard is the rows that one job reads: a list of ranges of files."""

import os

import msgspec

from shardmill.corpus.template import parse_template
from shardmill.paths import TOKENIZER

ALL_FIELDS = ("*",)


class Remote(msgspec.Struct, frozen=True):
    """It holds no commit, so a file that a new commit leaves alone is not built again."""

    url: str  # without credentials
    size: int | None
    version: str  # changes with the content: the Hub's hash, an ETag or a date


class FileRange(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    """Some rows of one file, and how they become text."""

    path: str  # of a remote file, its download
    remote: Remote | None = None
    download: str = ""  # the job that writes `path`

    format: str  # of an archive, that of all its members, or empty
    compression: str = ""
    archive: str = ""
    members: str = ""
    per_line: bool = False
    separator: str | bool | None = None
    rows: str = ""
    delimiter: str = ""
    quotes: bool = True
    reader: str = ""
    in_dataset: bool = False  # rows are counted, and absent fields are null, as in `datasets`
    # A row is known by its file and its number there, whichever range takes it.
    start: int = 0
    stop: int | None = None

    field: str = "text"
    template: str = ""
    messages: str = ""
    prompt: str = ""  # a template, as is `completion`
    completion: str = ""
    transform: str = ""
    with_loss: bool = False  # a dataset asks for labels, so a chat needs its turns found
    tokenizer: str = TOKENIZER  # the folder whose template renders chats
    # Whether the fields of these names belong to the chat beside them.
    tools: bool = True
    system: bool = True
    # Set only while it is read: further fields that go along with each text, or ALL_FIELDS.
    carried: tuple[str, ...] = ()
    # Set only in `other_readings`: that source's filters that edit text, as JSON.
    edits: str = ""

    @property
    def origin(self) -> str:
        """The file as the user knows it."""
        return self.remote.url if self.remote else self.path

    @property
    def is_one_document(self) -> bool:
        is_cut = self.per_line or isinstance(self.separator, str)
        return self.format == "text" and not (is_cut or self.archive)

    @property
    def field_key(self) -> str:
        """The key of the config that names the fields."""
        named = (key for key in ("template", "messages", "prompt") if getattr(self, key))
        return next(named, "text").replace("prompt", "prompt` and `completion")

    @property
    def may_hold_chats(self) -> bool:
        return bool(self.messages or self.transform or self.chat_fields())

    def chat_fields(self) -> list[str]:
        """The prompt's and the completion's, if each is a field alone, which may hold messages."""
        halves = [parse_template(own) for own in (self.prompt, self.completion) if own]
        is_bare = all(own.layout == "%s" and not own.fields[0].indices for own in halves)
        return [own.fields[0].name for own in halves if is_bare]

    @property
    def is_composed(self) -> bool:
        return bool(self.template or self.messages or self.prompt or self.transform)

    @property
    def whole_rows(self) -> bool:
        """Whether readers give each row as a dict, instead of the value of `field`."""
        return self.is_composed or bool(self.carried)

    @property
    def takes_all_fields(self) -> bool:
        return bool(self.transform) or ALL_FIELDS[0] in self.carried

    def stored_bytes(self) -> int | None:
        return self.remote.size if self.remote else os.path.getsize(self.path)

    def fields(self) -> list[str]:
        """The fields that a file must have."""
        if template := self.template or self.prompt + self.completion:
            return list(dict.fromkeys(f.name for f in parse_template(template).fields))
        return [] if self.transform else [self.messages or self.field]

    def optional_fields(self) -> list[str]:
        """The fields that are read too, if the file has them."""
        of_chats = (
            own for own in ("tools", "system") if self.may_hold_chats and getattr(self, own)
        )
        return [*of_chats, *self.carried]


class Shard(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    source: str
    name: str  # escaped, and unique in its source
    subset: str = ""
    files: tuple[FileRange, ...]
    is_bundle: bool = False

    @property
    def title(self) -> str:
        more = len(self.files) - 1
        return self.files[0].origin + (f" and {more:,} more" if more else "")

    @property
    def key(self) -> str:
        return f"{self.source}/{self.name}"
